python_package += python.extension_module(
  '_native',
  binding_sources,
  include_directories: root_include,
  dependencies: [gradwire_dep, python_dep, threads_dep],
)

names = [
  '__init__.py',
  '_arguments.py',
  '_closing.py',
  '_native.pyi',
  'coder.py',
  'communicator.py',
  'errors.py',
  'gossip.py',
  'graphs.py',
  'library.py',
  'members.py',
  'parcels.py',
  'requests.py',
  'store.py',
  'py.typed',
]
foreach name : names
  python_package += fs.copyfile(name)
endforeach
