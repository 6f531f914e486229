python = import('python').find_installation(pure: false, required: get_option('python'))
python_dep = python.found() ? python.dependency(required: get_option('python'), include_type: 'system') : dependency('', required: false)
if not python_dep.found()
  subdir_done()
endif

# The build folder gets a copy of each file, so that its python/ can be imported as it stands.
fs = import('fs')
python_package = []
subdir('binding')
subdir('gradwire')
