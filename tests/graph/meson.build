foreach name : ['kinds', 'files', 'gap', 'repair']
  test(
    'graph-' + name,
    executable(
      'test_graph_' + name,
      ['test_@0@.c'.format(name), 'common.c'],
      dependencies: [gradwire_internal_dep, cmocka_dep],
    ),
    suite: 'graph',
    timeout: 120,
  )
endforeach
