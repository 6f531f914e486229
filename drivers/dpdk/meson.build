dpdk_dep = dependency('libdpdk', version: '>=22.11', required: get_option('dpdk'))
# These need no DPDK, and are tested without it.
dpdk_header_sources = files('headers.c')
if dpdk_dep.found()
  driver_modules += {
    'dpdk': {
      'sources': files(
        'device.c',
        'eal.c',
        'flows.c',
        'kernel.c',
        'module.c',
        'neighbours.c',
        'options.c',
        'packets.c',
        'pci.c',
        'port.c',
        'setup.c',
        'traits.c',
        'warden.c',
      ) + dpdk_header_sources,
      'dependencies': [dpdk_dep.as_system()],
      # EAL's threads call into the module for as long as the process lives.
      'link_args': ['-Wl,-z,nodelete'],
    },
  }
endif
