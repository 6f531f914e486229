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
  'store_pull',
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
  'compare': gradwire_command,
  'check': gradwire_command,
  'codec': gradwire_command,
  'faults': faulty_command,
}
  test(
    'bench-' + name,
    find_program(name + '.sh'),
    env: {
      'GRADWIRE': command.full_path(),
      'MPI_PEER': mpi_dep.found() ? mpi_peer.full_path() : '',
    },
    depends: [command, module_targets, mpi_dep.found() ? mpi_peer : []],
    suite: 'bench',
    timeout: 300,
  )
endforeach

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
