datagram_host_lib = static_library(
  'datagram_host',
  ['host.c', datagram_traffic_sources],
  dependencies: [driver_support_dep, cmocka_dep],
)

test(
  'udp-driver',
  executable(
    'test_udp',
    'test_udp.c',
    link_with: datagram_host_lib,
    dependencies: [gradwire_internal_dep, cmocka_dep],
  ),
  suite: 'datagram',
  timeout: 60,
)
