foreach name : ['environment', 'roster']
  test(
    'launchers-' + name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [gradwire_internal_dep, cmocka_dep]),
    suite: 'launchers',
  )
endforeach

launchers_probe = executable('probe', 'probe.c', dependencies: gradwire_dep)
foreach name, suites : {'addresses': [], 'jobs': [], 'mpirun': ['slow']}
  test(
    'launchers-' + name,
    find_program(name + '.sh'),
    env: {'GRADWIRE': gradwire_command.full_path(), 'PROBE': launchers_probe.full_path()},
    depends: [gradwire_command, launchers_probe, module_targets],
    suite: ['launchers', 'privileged'] + suites,
    timeout: 300,
  )
endforeach
