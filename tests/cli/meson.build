cli_env = {'GRADWIRE': gradwire_command.full_path()}

foreach name : ['run', 'signals', 'network', 'info', 'graph']
  test(
    'cli-' + name,
    find_program(name + '.sh'),
    env: cli_env,
    depends: [gradwire_command, module_targets],
    suite: 'cli',
    timeout: 180,
  )
endforeach

test(
  'cli-cores',
  executable(
    'test_cores',
    'test_cores.c',
    '../../cli/cores.c',
    '../../engine/core/cpus.c',
    include_directories: root_include,
    dependencies: cmocka_dep,
  ),
  suite: 'cli',
)

test(
  'cli-terminal',
  executable('test_terminal', 'test_terminal.c', dependencies: cmocka_dep),
  env: cli_env,
  depends: gradwire_command,
  suite: 'cli',
  timeout: 120,
)

test(
  'cli-port',
  gradwire_command,
  args: ['run', '-n', '1', '--', executable('test_port', 'test_port.c', dependencies: cmocka_dep)],
  suite: 'cli',
)

deadlock = executable('deadlock', 'deadlock.c', dependencies: gradwire_dep)
test(
  'cli-status',
  find_program('status.sh'),
  env: cli_env + {'DEADLOCK': deadlock.full_path()},
  depends: [gradwire_command, module_targets, deadlock],
  suite: 'cli',
  timeout: 180,
)
