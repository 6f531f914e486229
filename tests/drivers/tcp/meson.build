test(
  'tcp-driver',
  executable(
    'test_tcp',
    ['ends.c', 'test_tcp.c', datagram_traffic_sources],
    dependencies: [gradwire_internal_dep, cmocka_dep],
  ),
  suite: 'tcp',
  timeout: 120,
)
