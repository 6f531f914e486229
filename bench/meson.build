bench_includes = [root_include, public_include]

# Timing, data and checks: all that gradwire and its peers must have in common.
bench_method_dep = declare_dependency(
  link_with: static_library(
    'bench_method',
    'method/elements.c',
    'method/measure.c',
    'method/pattern.c',
    'method/slots.c',
    'method/statistics.c',
    include_directories: bench_includes,
    dependencies: jansson_dep,
  ),
  include_directories: bench_includes,
  dependencies: [jansson_dep, math_dep],
)

bench_dep = declare_dependency(
  link_with: static_library(
    'bench',
    'check/check.c',
    'check/gather.c',
    'check/peers.c',
    'check/print.c',
    'check/traffic.c',
    'check/verdict.c',
    'codec/codec.c',
    'codec/tensor.c',
    'host/counters.c',
    'host/facts.c',
    'host/footprint.c',
    'host/sysfs.c',
    'job.c',
    'models.c',
    'names.c',
    'operations/allreduce.c',
    'operations/average.c',
    'operations/bandwidth.c',
    'operations/barrier.c',
    'operations/consensus.c',
    'operations/latency.c',
    'operations/pair.c',
    'operations/store.c',
    'routes.c',
    'sweep.c',
    'table.c',
    dependencies: [bench_method_dep, proto_dep],
  ),
  dependencies: [bench_method_dep, proto_dep],
)

# For bench/congestion.
executable('incast', 'incast.c', dependencies: gradwire_dep)

mpi_dep = dependency('ompi-c', required: get_option('mpi'), include_type: 'system')
if mpi_dep.found()
  # Tuned for the machine that builds it, and so never installed.
  mpi_peer = executable(
    'mpi-peer',
    'peers/mpi/average.c',
    'peers/mpi/calls.c',
    'peers/mpi/main.c',
    c_args: cc.get_supported_arguments('-march=native', '-mprefer-vector-width=512'),
    override_options: ['optimization=3'],
    dependencies: [bench_method_dep, mpi_dep],
  )
endif
