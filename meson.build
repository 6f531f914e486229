project(
  'gradwire',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'optimization=3', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  # The same source must give the same bits whatever the target can fuse.
  '-ffp-contract=off',
  '-fvisibility=hidden',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wmissing-prototypes',
  '-Wformat=2',
  '-Wvla',
  cc.get_supported_arguments('-Wno-format-truncation'),
  language: 'c',
)

root_include = include_directories('.')
public_include = include_directories('engine/include')
threads_dep = dependency('threads')
math_dep = cc.find_library('m')
sodium_dep = dependency('libsodium')
module_dir = get_option('libdir') / 'gradwire'

# The folders list their sources. The targets are made here, so that in the build folder too the
# modules lie beside the library.
subdir('proto')
subdir('drivers')

foreach name, module : driver_modules
  module_targets += shared_module(
    'gradwire-' + name,
    module['sources'],
    name_prefix: '',
    include_directories: root_include,
    dependencies: [module['dependencies'], driver_support_dep],
    c_args: module.get('c_args', []),
    link_args: module.get('link_args', []),
    install: true,
    install_dir: module_dir,
  )
endforeach

if get_option('tests').allowed()
  cmocka_dep = dependency('cmocka', required: get_option('tests'))
  if cmocka_dep.found()
    subdir('tests')
  endif
endif
