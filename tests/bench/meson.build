foreach name : ['measure', 'pattern', 'counters', 'verdict']
  test(
    'bench-' + name,
    executable(
      'test_' + name,
      'test_' + name + '.c',
      dependencies: [bench_dep, gradwire_dep, cmocka_dep],
    ),
    suite: 'bench',
  )
endforeach

# The command, with the library's results spoiled on their way to it.
faulty_link_args = []
foreach name : [
  'recv',
  'irecv',
  'wait',
  'barrier',
  'allreduce',
  'coded_allreduce',
  'coder_open',
  'gossip_open',
  'gossip_average',
  'gossip_open_list',
  'gossip_average_list',
  'store_pull',
  'mix',
]
  faulty_link_args += '-Wl,--wrap=gw_' + name
endforeach
faulty_command = executable(
  'gradwire-faulty',
  'faults.c',
  objects: gradwire_command.extract_all_objects(recursive: false),
  link_args: faulty_link_args,
  dependencies: [gradwire_dep, trainer_dep, bench_dep, cli_deps],
)

foreach name, command : {
  'sweeps': gradwire_command,
  'drivers': gradwire_command,
  'check': gradwire_command,
  'codec': gradwire_command,
  'faults': faulty_command,
}
  test(
    'bench-' + name,
    find_program(name + '.sh'),
    env: {'GRADWIRE': command.full_path()},
    depends: [command, module_targets],
    suite: 'bench',
    timeout: 300,
  )
endforeach

if mpi_dep.found()
  faulty_peer = executable(
    'mpi-peer-faulty',
    'mpi_faults.c',
    objects: mpi_peer.extract_all_objects(recursive: false),
    dependencies: [bench_method_dep, mpi_dep],
  )
  test(
    'bench-compare',
    find_program('compare.sh'),
    env: {'GRADWIRE': gradwire_command.full_path(), 'FAULTY_PEER': faulty_peer.full_path()},
    depends: [gradwire_command, mpi_peer, faulty_peer],
    suite: ['bench', 'slow'],
    timeout: 300,
  )
endif

# These mostly wait for timeouts.
foreach name, suites : {
  'slow_and_cut': [],
  'slow_without_minimum': ['slow'],
  'small_mtu': ['slow', 'long'],
  'control_cut': ['slow', 'long'],
}
  test(
    'bench-links-' + name,
    find_program('links.sh'),
    args: 'test_' + name,
    env: {'GRADWIRE': gradwire_command.full_path()},
    depends: gradwire_command,
    suite: ['bench', 'privileged'] + suites,
    timeout: 150,
  )
endforeach
