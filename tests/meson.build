# test(NAME, vm, args: [PROGRAM, ...], suite: 'vm') runs PROGRAM in the guest that has Soft-RoCE.
vm = find_program('../scripts/vm')

subdir('proto/codec')
subdir('proto/datagram')
subdir('drivers/datagram')
subdir('drivers/verbs')
subdir('scripts')
subdir('engine')
subdir('conformance')
subdir('trainer')
subdir('bench')
subdir('cli')
subdir('install')
