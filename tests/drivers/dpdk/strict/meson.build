# A second gradwire-dpdk.so, for GW_MODULE_DIR: the real module's objects on a fake device.
foreach module : module_targets
  if module.name() == 'gradwire-dpdk'
    strict_ethdev = shared_module(
      'gradwire-dpdk',
      files('bursts.c', 'control.c', 'devices.c', 'flows.c', 'hardware.c'),
      objects: module.extract_all_objects(recursive: false),
      name_prefix: '',
      include_directories: root_include,
      dependencies: [dpdk_dep.as_system(), driver_support_dep],
      c_args: '-Wno-missing-field-initializers',
      link_args: ['-Wl,-z,nodelete', '-Wl,--wrap=rte_mempool_free'],
    )
  endif
endforeach
strict_ethdev_dir = meson.current_build_dir()
