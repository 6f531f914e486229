datagram_host_lib = static_library(
  'datagram_host',
  ['host.c', datagram_traffic_sources],
  dependencies: [driver_support_dep, cmocka_dep],
)
datagram_tests = {}
foreach name : ['headers', 'memif', 'udp', 'veth']
  datagram_tests += {
    name: executable(
      'test_' + name,
      ['test_' + name + '.c', name == 'headers' ? dpdk_header_sources : []],
      link_with: datagram_host_lib,
      dependencies: [gradwire_internal_dep, cmocka_dep],
    ),
  }
endforeach
in_namespace = find_program('namespace.sh')

test('udp-driver', datagram_tests['udp'], suite: 'datagram', timeout: 60)
test('dpdk-headers', datagram_tests['headers'], suite: 'datagram', timeout: 60)

if 'dpdk' in driver_modules
  dpdk_module = meson.project_build_root() / 'gradwire-dpdk.so'
  test(
    'dpdk-memif',
    datagram_tests['memif'],
    args: dpdk_module,
    depends: module_targets,
    suite: 'datagram',
    timeout: 120,
  )
  test(
    'dpdk-veth',
    in_namespace,
    args: [datagram_tests['veth'], dpdk_module],
    depends: module_targets,
    suite: ['datagram', 'privileged'],
    timeout: 120,
  )
  test(
    'datagram-jobs',
    in_namespace,
    args: files('jobs.sh'),
    env: {'GRADWIRE': gradwire_command.full_path(), 'CONFORMANCE': conformance.full_path()},
    depends: [gradwire_command, conformance, module_targets],
    suite: ['datagram', 'privileged'],
    is_parallel: false,
    timeout: 300,
  )
endif
