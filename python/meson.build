subdir('binding')

python.extension_module(
  '_native',
  binding_sources,
  include_directories: root_include,
  dependencies: [gradwire_dep, python.dependency(include_type: 'system'), threads_dep],
  install: true,
  subdir: 'gradwire',
  install_rpath: '$ORIGIN/lib',
)

install_subdir(
  'gradwire',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_directories: [
    '__pycache__',
    'adapters/__pycache__',
    'adapters/decentralizepy/__pycache__',
    'adapters/federatedscope/__pycache__',
    'torch/__pycache__',
  ],
)
