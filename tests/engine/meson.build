engine_tests = {
  'choco': [],
  'draft': [],
  'hostlist': [],
  'key': [],
  'log': [],
  'openings': [],
  'pool': [],
  'ring': [],
  'saved': [],
  'settings': files('../../docs/settings.md'),
  'store_frames': [],
  'tables': files('version-1/weights.table'),
  'timeline': [],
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

# The floods have millions of frames, which is too many for TSan.
foreach name : ['frames', 'strangers', 'taken_back', 'votes'] + (get_option('b_sanitize') == 'thread' ? [] : ['floods'])
  test(
    'engine-' + name,
    executable(
      'test_' + name,
      ['test_@0@.c'.format(name), 'caller.c', 'pair.c'],
      dependencies: [gradwire_internal_dep, cmocka_dep],
    ),
    suite: name == 'floods' ? ['engine', 'slow'] : 'engine',
    timeout: 300,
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
