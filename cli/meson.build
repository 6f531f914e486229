cli_sources = files(
  'cores.c',
  'launch/bridge.c',
  'launch/descendants.c',
  'launch/dpdk_network.c',
  'launch/keeper.c',
  'launch/launch.c',
  'launch/namespace.c',
  'launch/report.c',
  'launch/spawn.c',
  'main.c',
  'run.c',
  'usage.c',
)
cli_deps = [
  declare_dependency(compile_args: '-DGW_VERSION="@0@"'.format(meson.project_version())),
  jansson_dep,
  math_dep,
  sodium_dep,
]
