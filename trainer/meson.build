openblas_dep = dependency('openblas')
trainer_deps = [
  gradwire_dep,
  dependency('zlib'),
  jansson_dep,
  sodium_dep,
  math_dep,
  cc.find_library('dl', required: false),
]

subdir('checkpoint')
subdir('data')
subdir('federated')
subdir('model')
subdir('output')

trainer_lib = static_library(
  'trainer',
  checkpoint_sources,
  data_sources,
  federated_sources,
  model_sources,
  output_sources,
  'algorithm.c',
  'allreduce.c',
  'atomic_file.c',
  'compare.c',
  'facts.c',
  'failure.c',
  'gossip.c',
  'job.c',
  'layers.c',
  'measure.c',
  'sgd.c',
  'team.c',
  'trainer.c',
  include_directories: root_include,
  c_args: '-DOPENBLAS_FOLDER="@0@"'.format(
    openblas_dep.get_variable(pkgconfig: 'libdir', default_value: get_option('prefix') / 'lib'),
  ),
  # Only OpenBLAS's header: blas.c loads the library itself.
  dependencies: [trainer_deps, openblas_dep.partial_dependency(compile_args: true, includes: true)],
)
trainer_dep = declare_dependency(
  link_with: trainer_lib,
  include_directories: root_include,
  dependencies: trainer_deps,
)
