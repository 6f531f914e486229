test(
  'manifest',
  executable('test_manifest', 'test_manifest.c', dependencies: [proto_dep, cmocka_dep]),
  suite: 'manifest',
)
