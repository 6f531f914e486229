trainer_dep = declare_dependency()
