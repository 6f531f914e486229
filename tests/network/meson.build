# The whole conformance suite on each mix takes too long for every change.
network_runs = {
  'jobs': [],
  'shm-tcp': ['all_cases_conform_on_shm_and_tcp'],
  'shm-tcp-ipv6': ['all_cases_conform_on_shm_and_tcp_over_ipv6'],
  'shm-verbs-tcp': ['all_cases_conform_on_shm_verbs_and_tcp'],
  'shm-udp-dpdk': ['all_cases_conform_on_shm_udp_and_dpdk'],
}
foreach name, functions : network_runs
  test(
    'network-' + name,
    find_program('hosts.sh'),
    args: [files('jobs.sh'), functions],
    env: {'GRADWIRE': gradwire_command.full_path(), 'CONFORMANCE': conformance.full_path()},
    depends: [gradwire_command, conformance, module_targets],
    suite: ['network', 'privileged', name == 'jobs' ? 'slow' : 'long'],
    is_parallel: name != 'jobs',
    timeout: 900,
  )
endforeach

witness = executable('witness', 'witness.c', dependencies: gradwire_dep)
foreach name, functions : {'faults': [], 'faults-long': ['--long']}
  test(
    'network-' + name,
    find_program('hosts.sh'),
    args: [files('faults.sh'), functions],
    env: {
      'GRADWIRE': gradwire_command.full_path(),
      'FAULTY_GRADWIRE': faulty_command.full_path(),
      'WITNESS': witness.full_path(),
    },
    depends: [gradwire_command, faulty_command, witness, module_targets],
    suite: ['network', 'privileged', name == 'faults' ? 'slow' : 'long'],
    is_parallel: false,
    timeout: 300,
  )
endforeach

leftovers = find_program('leftovers.sh')
leftovers_env = {'GRADWIRE': gradwire_command.full_path(), 'WITNESS': witness.full_path()}
test(
  'network-leftovers',
  leftovers,
  env: leftovers_env,
  depends: [gradwire_command, witness, module_targets],
  suite: ['network', 'privileged', 'slow'],
  timeout: 300,
)
if 'dpdk' in driver_modules and 'verbs' in driver_modules
  test(
    'network-leftovers-in-huge-pages',
    find_program('../drivers/dpdk/vfio.sh'),
    args: [
      ['iommu', '2', '600', 'env', 'WITNESS=' + witness.full_path(), leftovers.full_path()],
      ['guest_pools_in_huge_pages', 'guest_dpdk_in_huge_pages'],
    ],
    env: leftovers_env,
    depends: [gradwire_command, witness, module_targets],
    suite: ['network', 'vm', 'slow', 'long'],
    timeout: 630,
  )
endif
