proto_sources = files('handshake.c')
subdir('codec')
subdir('datagram')

proto_lib = static_library(
  'proto',
  proto_sources,
  include_directories: root_include,
  dependencies: [math_dep, sodium_dep],
  pic: true,
)
proto_dep = declare_dependency(
  link_with: proto_lib,
  include_directories: root_include,
  dependencies: [math_dep, sodium_dep],
)
