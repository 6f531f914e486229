engine_sources = files(
  'core/error.c',
  'core/settings.c',
)

engine_args = [
  '-DGW_VERSION="@0@"'.format(meson.project_version()),
  '-DGW_MODULE_DIR="@0@"'.format(get_option('prefix') / module_dir),
]
engine_deps = [threads_dep, math_dep, sodium_dep, cc.find_library('dl', required: false)]
