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
  cc.get_supported_arguments('-Wno-format-truncation', '-Wno-tsan'),
  language: 'c',
)

root_include = include_directories('.')
public_include = include_directories('engine/include')
jansson_dep = dependency('jansson')
threads_dep = dependency('threads')
math_dep = cc.find_library('m')
sodium_dep = dependency('libsodium')

if get_option('python')
  # All that runs goes into the package, and a wheel cannot hold links.
  python = import('python').find_installation(pure: false)
  library_dir = python.get_install_dir() / 'gradwire/lib'
  module_dir = library_dir
  command_dir = library_dir
  command_rpath = '$ORIGIN'
  library_version = {'soversion': meson.project_version().split('.')[0]}
else
  library_dir = get_option('libdir')
  module_dir = library_dir / 'gradwire'
  command_dir = get_option('bindir')
  command_rpath = '$ORIGIN' / '..' / library_dir
  library_version = {'version': meson.project_version()}
endif

# The folders list their sources. The targets are made here, so that in the build folder too the
# modules lie beside the library.
subdir('proto')
subdir('drivers')
subdir('engine')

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

libgradwire = both_libraries(
  'gradwire',
  engine_sources,
  builtin_driver_sources,
  include_directories: [root_include, public_include],
  c_args: engine_args,
  dependencies: engine_deps,
  link_whole: [proto_lib, driver_support_lib],
  kwargs: library_version,
  install: true,
  install_dir: library_dir,
)
gradwire_dep = declare_dependency(
  link_with: libgradwire.get_shared_lib(),
  include_directories: public_include,
)
# For tests of what the shared library hides.
gradwire_internal_dep = declare_dependency(
  link_with: libgradwire.get_static_lib(),
  include_directories: [root_include, public_include],
  dependencies: engine_deps,
)

if get_option('python')
  subdir('python')
else
  install_subdir('engine/include/gradwire', install_dir: get_option('includedir'))
  import('pkgconfig').generate(
    libgradwire,
    description: 'Kernel-bypass messages, collectives and neighbour averaging for training jobs',
  )
endif

subdir('trainer')
subdir('bench')
subdir('cli')
subdir('examples')

if cli_sources.length() > 0
  gradwire_command = executable(
    'gradwire',
    cli_sources,
    include_directories: root_include,
    dependencies: [gradwire_dep, trainer_dep, bench_dep, cli_deps],
    install: true,
    install_dir: command_dir,
    install_rpath: command_rpath,
  )
endif

if get_option('tests').allowed()
  cmocka_dep = dependency('cmocka', required: get_option('tests'))
  if cmocka_dep.found()
    subdir('tests')
  endif
endif
