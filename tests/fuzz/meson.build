puppet_wraps = []
foreach name : [
  'accept4',
  'bind',
  'connect',
  'gw_connections_drain',
  'gw_now',
  'gw_poll_until',
  'gw_session_check',
  'gw_watch_wait',
  'poll',
]
  puppet_wraps += '-Wl,--wrap=' + name
endforeach

# name: [sources, dependencies]. scripts/fuzz finds the targets by their programs' names.
fuzz_targets = {
  'checkpoint': [files('checkpoint.c', 'library.c'), trainer_dep],
  'codecs': [files('codecs.c', 'library.c'), gradwire_internal_dep],
  'data': [files('data.c'), trainer_dep],
  'graph': [files('graph.c', 'library.c'), gradwire_internal_dep],
  'handshake': [
    files('handshake.c', 'library.c', 'puppets.c'),
    [gradwire_internal_dep, declare_dependency(link_args: puppet_wraps)],
  ],
  'servers': [files('servers.c', 'library.c'), gradwire_internal_dep],
  'packets': [files('packets.c', 'conversation.c') + dpdk_header_sources, proto_dep],
}

# The rank under test starts no threads, and takes its blocks where ASan can see them.
staged = ['gw_progress_start', 'gw_control_join', 'gw_control_leave', 'gw_block_take', 'gw_block_give']
fuzz_targets += {
  'frames': [
    files('frames.c', 'frames_seeds.c', 'stage.c', 'stage_control.c', 'stage_links.c'),
    [gradwire_internal_dep, declare_dependency(link_args: '-Wl,--wrap=' + ',--wrap='.join(staged))],
  ],
}

fuzzing = get_option('libfuzzer')
fuzz_harness = static_library(
  'fuzz_harness',
  'harness.c',
  include_directories: root_include,
)
fuzz_mains = {}
foreach name : ['libfuzzer', 'seeds']
  fuzz_mains += {name: static_library('fuzz_' + name, 'main_@0@.c'.format(name), include_directories: root_include)}
endforeach

foreach name, target : fuzz_targets
  program = executable(
    'fuzz_' + name,
    target[0],
    include_directories: root_include,
    dependencies: target[1],
    link_whole: [fuzz_harness, fuzz_mains[fuzzing ? 'libfuzzer' : 'seeds']],
    link_args: fuzzing ? '-fsanitize=fuzzer' : [],
  )
  if not fuzzing
    test('seeds-' + name, program, suite: 'fuzz', timeout: 120)
  endif
endforeach
