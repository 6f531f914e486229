test(
  'shm',
  executable('test_shm', 'test_shm.c', dependencies: [gradwire_internal_dep, cmocka_dep]),
  suite: 'shm',
)
