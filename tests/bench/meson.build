foreach name : ['measure', 'pattern']
  test(
    'bench-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      link_with: proto_lib,
      dependencies: [bench_method_dep, cmocka_dep],
    ),
    suite: 'bench',
  )
endforeach
