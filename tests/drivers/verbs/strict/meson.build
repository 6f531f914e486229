# Of the real libibverbs, only the names of events and statuses are used.
strict_verbs_lib = static_library(
  'strict_verbs',
  files('completions.c', 'devices.c', 'memory.c', 'nic.c', 'pairs.c'),
  include_directories: root_include,
  dependencies: [ibverbs_dep, threads_dep],
  pic: true,
)

# The driver's own objects on this provider. A job loads it when GW_MODULE_DIR names this folder.
strict_verbs_module = shared_module(
  'gradwire-verbs',
  objects: verbs_objects,
  name_prefix: '',
  link_whole: strict_verbs_lib,
  dependencies: [ibverbs_dep, driver_support_dep],
)
strict_verbs_env = 'GW_MODULE_DIR=' + meson.current_build_dir()
module_targets += strict_verbs_module
