proto_sources = files('handshake.c', 'manifest.c')
subdir('codec')
subdir('datagram')
subdir('state')

proto_deps = [math_dep, sodium_dep, dependency('libzstd', version: '>=1.4'), dependency('liblz4')]
proto_lib = static_library(
  'proto',
  proto_sources,
  include_directories: root_include,
  dependencies: proto_deps,
  pic: true,
)
proto_dep = declare_dependency(
  link_with: proto_lib,
  include_directories: root_include,
  dependencies: proto_deps,
)
