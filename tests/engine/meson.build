engine_tests = {
  'frames': [],
  'hostlist': [],
  'key': [],
  'pool': [],
  'ring': [],
  'saved': [],
  'settings': files('../../docs/settings.md'),
  'store_frames': [],
  'tables': files('version-1/weights.table'),
}
foreach name, arguments : engine_tests
  test(
    'engine-' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [gradwire_internal_dep, cmocka_dep]),
    args: arguments,
    suite: 'engine',
    timeout: 120,
  )
endforeach

foreach name : ['pinning', 'placement', 'quota']
  test(
    'engine-' + name,
    executable(
      'test_' + name,
      ['test_@0@.c'.format(name), 'fake_host.c'],
      dependencies: [gradwire_internal_dep, cmocka_dep],
    ),
    suite: name == 'pinning' ? ['engine', 'privileged'] : 'engine',
  )
endforeach
