# test(NAME, vm, args: [PROGRAM, ...], suite: 'vm') runs PROGRAM in the guest that has Soft-RoCE.
vm = find_program('../scripts/vm')

subdir('proto/codec')
subdir('proto/datagram')
subdir('proto/handshake')
subdir('drivers/shm')
subdir('drivers/tcp')
subdir('drivers/verbs')
subdir('scripts')
subdir('engine')
subdir('support')
subdir('conformance')
subdir('drivers/datagram')
subdir('network')
if 'dpdk' in driver_modules
  subdir('drivers/dpdk')
endif
subdir('trainer')
subdir('bench')
subdir('cli')
subdir('launchers')
subdir('examples')
subdir('install')
