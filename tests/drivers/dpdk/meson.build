subdir('strict')

dpdk_launcher = meson.current_source_dir() / 'launcher.sh'
dpdk_train = [train_on_lanes, gradwire_command, dpdk_launcher, 'dpdk']
dpdk_conformance = [conformance, '--driver=dpdk', '--launcher', dpdk_launcher]
dpdk_depends = [gradwire_command, conformance, module_targets, strict_ethdev]
dpdk_env = {'GRADWIRE': gradwire_command.full_path()}

test(
  'dpdk-joined',
  in_namespace,
  args: [
    executable(
      'test_joined',
      'test_joined.c',
      link_with: datagram_host_lib,
      dependencies: [gradwire_internal_dep, cmocka_dep, dpdk_dep.as_system()],
    ),
    dpdk_module,
  ],
  depends: module_targets,
  suite: ['dpdk', 'privileged'],
  timeout: 60,
)

# ---- On the strict fake ----

every_model = 'bifurcated,hashing,steering,misdirecting,bare,cramped'
some_cases = [
  '--scale=32',
  '--patience=2',
  'message_lengths',
  'pressure_both_*',
  'gossip_ring_5',
  'close_delivers_what_was_sent',
]
# name: [models, lanes, command, further suites]
strict_runs = {
  'ports': ['bifurcated', '1', files('ports.sh'), []],
  'trainer': [every_model, '1', [dpdk_train, '6', '1', '2', '4'], ['slow']],
  'some-cases': [every_model, '2', [dpdk_conformance, some_cases], []],
}
foreach lanes, models : {
  '1': every_model,
  '2': 'steering,misdirecting,hashing,cramped,bare',
  '4': 'bifurcated,bare,hashing,steering,cramped,misdirecting',
}
  command = [dpdk_conformance, few_ranks, '--scale=8', '--patience=2']
  strict_runs += {'conformance-' + lanes + '-lanes': [models, lanes, command, ['slow', 'long']]}
endforeach
foreach name, run : strict_runs
  test(
    'strict-ethdev-' + name,
    find_program('switch.sh'),
    args: [run[0], run[2]],
    env: dpdk_env + {'GW_MODULE_DIR': strict_ethdev_dir, 'GW_LANES': run[1]},
    depends: dpdk_depends,
    suite: ['dpdk', 'privileged'] + run[3],
    is_parallel: 'long' in run[3],
    timeout: 1200,
  )
endforeach

# ---- Under vfio-pci, in the guest ----

test_pci = executable(
  'test_pci',
  'test_pci.c',
  link_with: datagram_host_lib,
  dependencies: [gradwire_internal_dep, cmocka_dep],
)
pci_checks = [files('pci.sh'), test_pci, dpdk_module]
e1000e_checks = ['test_jumbo_frames_in_huge_pages', 'test_checksums_and_lanes']
in_guest = ['--scale=64', '--patience=8', '--max-ranks=8']
# name: [mode, NICs, seconds, command, further suites]. The model e1000e is chosen by the name.
vfio_runs = {
  'frames': ['iommu', 2, 400, [pci_checks, 'test_ports_carry_frames'], []],
  'iommu': ['iommu', 2, 800, pci_checks, ['long']],
  'physical': ['physical', 2, 800, pci_checks, ['long']],
  'e1000e': ['iommu', 2, 400, [pci_checks, e1000e_checks], ['long']],
  'trainer': ['iommu', 3, 900, [dpdk_train, '3', '1', '2'], ['long']],
  'conformance': ['iommu', 8, 3600, [dpdk_conformance, in_guest], ['long']],
}
foreach name, run : vfio_runs
  test(
    'dpdk-vfio-' + name,
    find_program('vfio.sh'),
    args: [run[0], run[1].to_string(), run[2].to_string(), run[3]],
    env: dpdk_env + (name == 'e1000e' ? {'NIC': name} : {}),
    depends: dpdk_depends,
    suite: ['dpdk', 'vm', 'slow'] + run[4],
    is_parallel: 'long' in run[4],
    # The longest test of all starts first.
    priority: name == 'conformance' ? 1 : 0,
    timeout: run[2] + 30,
  )
endforeach
