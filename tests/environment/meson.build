foreach name, suites : {'host': ['privileged'], 'guest': ['vm', 'slow', 'long']}
  if name == 'host' or ('verbs' in driver_modules and 'dpdk' in driver_modules)
    test(
      'environment-' + name,
      find_program(name + '.sh'),
      env: {'GRADWIRE': gradwire_command.full_path()},
      depends: [gradwire_command, module_targets],
      suite: ['environment'] + suites,
      is_parallel: name == 'host',
      timeout: 930,
    )
  endif
endforeach
