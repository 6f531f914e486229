bench_dep = declare_dependency()
