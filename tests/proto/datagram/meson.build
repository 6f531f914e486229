datagram_traffic_sources = files('traffic.c')
datagram_simulation_lib = static_library(
  'datagram_simulation',
  ['simulation.c', datagram_traffic_sources],
  dependencies: [proto_dep, cmocka_dep],
)

foreach name : ['congestion', 'delivery', 'input']
  test(
    'datagram-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: datagram_simulation_lib,
      dependencies: [proto_dep, cmocka_dep],
    ),
    suite: 'datagram',
    timeout: 120,
  )
endforeach
