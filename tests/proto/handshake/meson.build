test(
  'handshake',
  executable('test_handshake', 'test_handshake.c', dependencies: [proto_dep, cmocka_dep]),
  suite: 'handshake',
)
