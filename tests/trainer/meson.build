foreach name : ['cifar', 'cnn', 'csv', 'data', 'federated', 'model', 'partition']
  test(
    'trainer-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      name in ['cifar', 'csv', 'data', 'federated'] ? 'data_folder.c' : [],
      dependencies: [trainer_dep, cmocka_dep],
    ),
    suite: 'trainer',
    timeout: 120,
  )
endforeach

test(
  'trainer-command',
  find_program('command.sh'),
  args: gradwire_command,
  suite: 'trainer',
  timeout: 240,
)

test(
  'trainer-data-sets',
  find_program('data_sets.sh'),
  args: gradwire_command,
  suite: 'trainer',
  timeout: 240,
)
test(
  'trainer-cnn-target',
  find_program('cnn_target.sh'),
  args: gradwire_command,
  suite: ['trainer', 'long'],
  is_parallel: false,
  timeout: 1200,
)

# The command, with a way to kill it or to fail its disk at a chosen call.
faulty_link_args = []
foreach call : ['write', 'fsync', 'rename', 'unlink', 'posix_fallocate64', 'sgd_update', 'dataset_load']
  faulty_link_args += '-Wl,--wrap=' + call
endforeach
faulty_command = executable(
  'faulty_gradwire',
  'faults.c',
  objects: gradwire_command.extract_all_objects(recursive: false),
  link_args: faulty_link_args,
  dependencies: [gradwire_dep, trainer_dep, bench_dep, cli_deps],
)

foreach name : ['checkpoints', 'executors', 'outputs', 'resume', 'survival']
  test(
    'trainer-' + name,
    find_program(name + '.sh'),
    args: faulty_command,
    suite: 'trainer',
    timeout: 300,
  )
endforeach
test(
  'trainer-resume-everywhere',
  find_program('resume.sh'),
  args: [faulty_command, 'everywhere'],
  suite: ['trainer', 'long'],
  timeout: 1200,
)

foreach driver : ['shm', 'tcp', 'udp'] + driver_modules.keys()
  test(
    'trainer-survival-accuracy-' + driver,
    find_program('survival.sh'),
    args: [faulty_command, 'accuracy'],
    env: ['GW_DRIVER=' + driver] + (driver == 'verbs' ? [strict_verbs_env] : []),
    depends: module_targets,
    suite: ['trainer', 'long'] + (driver == 'dpdk' ? ['privileged'] : []),
    timeout: 1200,
  )
endforeach

test(
  'trainer-exchange',
  find_program('exchange.sh'),
  args: gradwire_command,
  suite: ['trainer', 'slow'],
  timeout: 300,
)

test(
  'trainer-adaptive-tau',
  find_program('adaptive_tau.sh'),
  args: gradwire_command,
  suite: ['trainer', 'slow'],
  timeout: 300,
)
federated_reference = executable(
  'federated_reference',
  'federated_reference.c',
  dependencies: [dependency('zlib'), math_dep],
)
test(
  'trainer-servers',
  find_program('federated.sh'),
  args: [gradwire_command, federated_reference],
  suite: 'trainer',
  timeout: 300,
)
foreach model, suite : {'softmax': 'slow', 'mlp': 'long'}
  test(
    'trainer-thousand-clients-' + model,
    find_program('executors.sh'),
    args: [faulty_command, model],
    suite: ['trainer', suite],
    timeout: 900,
  )
endforeach

# name: [driver, ranks, further suites]
same_bits_cases = {
  'shm': ['shm', '4', []],
  'udp': ['udp', '4', []],
  'tcp': ['tcp', '4', []],
  'dpdk-memif': ['dpdk', '2', []],
  'dpdk-veth': ['dpdk', '4', ['privileged']],
  'verbs': ['verbs', '4', ['vm']],
}
foreach name, case : same_bits_cases
  built = case[0] in ['shm', 'udp', 'tcp'] or case[0] in driver_modules
  test(
    'trainer-same-bits-' + name,
    find_program('same_bits.sh'),
    args: [gradwire_command, case[0], case[1], built.to_string()],
    depends: module_targets,
    suite: ['trainer'] + case[2],
    is_parallel: false,
    timeout: 560,
  )
endforeach

if 'verbs' in driver_modules
  test(
    'trainer-same-bits-verbs-strict',
    find_program('same_bits.sh'),
    args: [gradwire_command, 'verbs', '4', 'true'],
    env: strict_verbs_env,
    depends: strict_verbs_module,
    suite: 'trainer',
    is_parallel: false,
    timeout: 560,
  )
endif

test(
  'trainer-targets',
  find_program('targets.sh'),
  args: gradwire_command,
  suite: ['trainer', 'slow'],
  is_parallel: false,
  timeout: 900,
)
