test(
  'vm',
  find_program('test_vm.sh'),
  args: vm.full_path(),
  suite: ['scripts', 'vm'],
  is_parallel: false,
  timeout: 300,
)
