# Code that the library and the modules each link a copy of.
driver_support_sources = files('driver.c', 'interface.c', 'ports.c')
subdir('datagram')
driver_support_lib = static_library(
  'driver_support',
  driver_support_sources,
  dependencies: [proto_dep, threads_dep],
  pic: true,
)
driver_support_dep = declare_dependency(
  link_with: driver_support_lib,
  dependencies: [proto_dep, threads_dep],
)

builtin_driver_sources = []
subdir('self')
subdir('shm')
subdir('tcp')
subdir('udp')

# name: {'sources', 'dependencies', and optionally 'c_args' and 'link_args'}
driver_modules = {}
module_targets = []
subdir('verbs')
subdir('dpdk')
