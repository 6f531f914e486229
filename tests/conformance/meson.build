conformance = executable(
  'conformance',
  files(
    'allocator.c',
    'arguments.c',
    'coded.c',
    'coded_feedback.c',
    'coded_messages.c',
    'collectives.c',
    'concurrency.c',
    'convergence.c',
    'copies.c',
    'counters.c',
    'created_groups.c',
    'detection.c',
    'disagreement.c',
    'endurance.c',
    'failures.c',
    'gossip.c',
    'gossip_deadline.c',
    'gossip_faults.c',
    'gossip_healing.c',
    'gossip_options.c',
    'gossip_overlap.c',
    'gossip_rejoining.c',
    'gossip_state.c',
    'groups.c',
    'guest.c',
    'interrupts.c',
    'latecomers.c',
    'lending.c',
    'lifecycle.c',
    'main.c',
    'members.c',
    'memory.c',
    'messages.c',
    'metrics.c',
    'parcel_streams.c',
    'parcels.c',
    'pressure.c',
    'requests.c',
    'scatter.c',
    'server_waits.c',
    'shrink.c',
    'soak.c',
    'store.c',
    'store_limits.c',
    'strangers.c',
    'stuck.c',
    '../support/waits.c',
  ),
  c_args: [
    '-DGRADWIRE_COMMAND="@0@"'.format(meson.project_build_root() / 'gradwire'),
    '-DPROJECT_VERSION="@0@"'.format(meson.project_version()),
  ],
  dependencies: [test_support_dep, cmocka_dep, jansson_dep],
)

sanitized = get_option('b_sanitize') != 'none'
pace = sanitized ? ['--scale', '8', '--patience', '2'] : []
# Runs that repeat a driver in another arrangement need not repeat its largest sizes.
brisk_pace = sanitized ? pace : ['--scale', '4']
few_ranks = ['--max-ranks', '17']
all_of_members = [
  ['--patience=4', 'members_*', 'rejoin*', 'evicted_*', 'shrink_*', 'detected_*', 'frozen_*'],
  ['lack_*', 'heals_*', 'gossip_deadline_*'],
]
store_timeouts = [
  ['store_*_frozen', 'store_that_gave_up_*', 'store_requests_time_out_*', 'store_closes_*'],
  ['store_reports_*', 'store_notices_*', 'stores_*', 'boxes_*', 'late_*', 'stream_*_a_lost_parcel'],
]
store_by_name = ['--time-limit=200', '--patience=4', store_timeouts, 'store_*_for_a_million']

# CI has time for the cases that mostly compute on a few arrangements only. The suite long runs them
# on every driver.
arithmetic = [
  '*_coded',
  '*_compressed_rounds',
  'coded_!(lengths_2|poison_*|mismatch_*|allreduce_names_*|*_stays_queued)',
  'gossip_@(choco|feedback|methods|packed|sparse|bad_state|options)_*',
  'gossip_state_@(keeps|is)_*',
  'gossip_overlap_@(keeps|alone_*_3|refuses|forgets)*',
  'gossip_list_3',
  'store_@(follows|draws|updates|calls|refuses|barrier)_*',
]
no_arithmetic = '--except=@(@0@)'.format('|'.join(arithmetic))
# Some also leave out what happens above a driver.
above_the_driver = ['@(library|settings|bad_arguments|job|open|mismatch|split|closed)_*']
only_of_the_driver = '--except=@(@0@)'.format('|'.join(arithmetic + above_the_driver))
# Where each job is slow to start, they leave out most of what is built on messages too.
built_on_messages = [
  '@(counters_!(show_*)|metrics_*|log_*|report_*)',
  'parcel_!(arrives_whole)',
  'stream_!(pushes_back_*|goes_on_*)',
  'store_!(pulls_*|adds_*|names_*)',
  'coded_!(lengths_2)',
  'interrupt_@(stays|ends)_*',
  'close_one_by_one_with_unread_!(between)',
  'threads_@(outnumber|share|have)_*',
  'gossip_@(open|of|neighbours|lossless|list|state)_*',
  'reduce_scatter_@(alone|mismatch)',
]
not_of_the_transport = arithmetic + above_the_driver + built_on_messages
only_of_the_transport = '--except=@(@0@)'.format('|'.join(not_of_the_transport))
# The sanitizers see the rest on shm.
of_a_network = sanitized ? only_of_the_transport : no_arithmetic
# Under a sanitizer, the arrangements that only change who drives a lane run the cases about that.
driving = sanitized ? ['threads_*', 'orders_*', 'request_*', 'killed_*', 'frozen_*', 'close_*'] : []

conformance_runs = {
  'shm': {'args': [few_ranks, pace]},
  'shm-96-ranks': {'args': ['gossip_file_regular_96', pace], 'suites': ['slow']},
  'tree': {'args': ['--scale=8', '*_on_a_tree', pace], 'suites': ['slow']},
  'convergence': {
    'args': ['--mode=threads', '--except=*_at_length', 'converges_*', pace],
    'suites': ['slow'],
  },
  'convergence-at-length': {
    'args': ['--mode=threads', '--time-limit=600', 'converges_*_at_length'],
    'suites': ['slow', 'long'],
  },
  'healing': {'args': ['heals_*', 'gossip_deadline_*', pace], 'env': ['FAULT_SEED=1'], 'suites': ['slow']},
  'store': {'args': sanitized ? [store_timeouts, pace] : store_by_name},
  'shm-threads': {
    'args': ['--mode=mixed', few_ranks, brisk_pace, only_of_the_driver, driving],
    'suites': ['tsan'],
  },
  'shm-threads-2-lanes': {
    'args': ['--mode=threads', few_ranks, brisk_pace, sanitized ? only_of_the_driver : no_arithmetic],
    'env': ['GW_LANES=2'],
    'suites': ['tsan'],
  },
  'members': {
    'args': [
      ['--patience=2', 'members_are_*', 'rejoined_*', 'detected_*_killed', 'detected_in_close'],
      ['shrink_o*', 'shrink_does_*'],
    ],
  },
  'stuck': {
    'args': ['--mode=mixed', '--patience=2', sanitized ? few_ranks : [], 'stuck_*', 'report_*'],
    'suites': ['tsan'],
  },
  'members-waiting': {
    'args': [
      ['--patience=2', 'rejoining_*', 'evicted_*', 'shrink_*_half', 'detected_at_*_1'],
      ['members_next_*', 'lack_*'],
    ],
    'suites': ['slow'],
  },
  'interrupts-and-disagreement': {
    'args': [
      ['disagreement_*', 'interrupt_lets_*', 'interrupt_reaches_*', 'interrupt_by_*'],
      ['interrupt_ends_a_meeting', 'interrupt_survives_*', 'overwritten_after_a_death_under_*', pace],
    ],
  },
  'shm-poller': {
    'args': [few_ranks, brisk_pace, only_of_the_driver, driving],
    'env': ['GW_PROGRESS=threads'],
  },
  'udp': {'args': ['--driver=udp', few_ranks, brisk_pace, of_a_network]},
  'tcp': {'args': ['--driver=tcp', few_ranks, brisk_pace, no_arithmetic], 'suites': ['slow']},
}
foreach driver : ['shm', 'udp', 'tcp'] + ('dpdk' in driver_modules ? ['dpdk'] : [])
  conformance_runs += {
    'strangers-' + driver: {
      'args': ['--driver=' + driver, 'strangers_*'],
      'suites': driver == 'dpdk' ? ['slow'] : [],
    },
    'members-' + driver: {'args': ['--driver=' + driver, all_of_members], 'suites': ['long']},
    'overwriting-' + driver: {
      'args': ['--driver=' + driver, '--time-limit=600', 'overwritten_*', 'disagreement_*'],
      'suites': ['long'],
    },
  }
  if driver != 'shm'
    conformance_runs += {
      'store-' + driver: {'args': ['--driver=' + driver, store_by_name], 'suites': ['long']},
    }
  endif
  foreach count : [2, 4]
    conformance_runs += {
      '@0@-@1@-lanes'.format(driver, count): {
        'args': ['--driver=' + driver, few_ranks, brisk_pace],
        'env': ['GW_LANES=@0@'.format(count)],
        'suites': ['long'],
      },
    }
  endforeach
endforeach
if 'dpdk' in driver_modules
  # Each rank takes long to start its EAL, and longer under a sanitizer.
  dpdk_ranks = sanitized ? ['--max-ranks', '2'] : few_ranks
  conformance_runs += {
    'dpdk': {'args': ['--driver=dpdk', dpdk_ranks, brisk_pace, only_of_the_transport]},
  }
endif
if 'verbs' in driver_modules
  # Starting a process is slow in the emulated guest, so ranks are threads wherever they can be.
  in_guest = [
    ['--timeout', '850', conformance],
    ['--driver=verbs', '--mode=mixed', '--scale=32', '--patience=4'],
  ]
  # These mostly wait or compute. In CI the strict provider runs them.
  slow_in_guest = [
    '@(busy|stuck|frozen_job|orders|guest_sleeps|collective_times)_*',
    'gossip_@(partner|lossy|overlap|uneven|pair|codecs|lengths_3|full|file|given|changing)*',
    'allreduce_@(types|nan|lengths_4)*',
    'guest_@(leaves|rides)_*',
    'killed_@(during_all*|ranks_*|despite_*)',
  ]
  # These ask nothing of a device that the other cases do not.
  alike_in_guest = [
    'message_@(order_across_tags|*_select|any_peer|probe|to_self|too_long_*)',
    'request_@(receives_match_*|test_and_wait|*_times_out|cancel_send_keeps_*|cancel_receive)',
    'memory_is_not_allocated_!(after_warm_up_messages)',
    'group_*',
    'gossip_@(neighbour_closes|deadline)_*',
    'killed_outside_the_group',
  ]
  left_to_long = '@(@0@)'.format('|'.join(not_of_the_transport + slow_in_guest + alike_in_guest))
  conformance_runs += {
    'verbs': {
      'program': vm,
      'args': [in_guest, '--max-ranks=4', '--except=' + left_to_long],
      # The sanitizers see more on the strict provider, and far sooner.
      'suites': ['vm', 'slow'],
    },
    'verbs-whole': {
      'program': vm,
      'args': [in_guest, few_ranks],
      'suites': ['vm', 'slow', 'long'],
    },
    'verbs-lanes': {
      'program': vm,
      'args': ['--timeout', '850', files('../drivers/verbs/lanes.sh'), conformance],
      'suites': ['vm', 'slow', 'long'],
    },
    'verbs-strict': {
      'args': ['--driver=verbs', '--mode=mixed', few_ranks, brisk_pace, of_a_network],
      'env': [strict_verbs_env],
    },
    'strangers-verbs-strict': {'args': ['--driver=verbs', 'strangers_*'], 'env': [strict_verbs_env]},
    'members-verbs-strict': {
      'args': ['--driver=verbs', all_of_members],
      'env': [strict_verbs_env],
      'suites': ['long'],
    },
    'store-verbs-strict': {
      'args': ['--driver=verbs', store_by_name],
      'env': [strict_verbs_env],
      'suites': ['long'],
    },
    'verbs-strict-2-lanes': {
      'args': ['--driver=verbs', '--mode=mixed', few_ranks, brisk_pace],
      'env': [strict_verbs_env, 'GW_LANES=2', 'GW_VERBS_DEVICE=strict_roce0'],
      'suites': ['long'],
    },
    'verbs-strict-4-lanes': {
      'args': ['--driver=verbs', '--mode=mixed', few_ranks, brisk_pace],
      'env': [strict_verbs_env, 'GW_LANES=4', 'GW_VERBS_DEVICE=strict_roce0,strict_ib1'],
      'suites': ['long'],
    },
    'verbs-strict-threads-4-lanes': {
      'args': ['--driver=verbs', '--mode=threads', few_ranks, brisk_pace, only_of_the_transport],
      'env': [strict_verbs_env, 'GW_LANES=4', 'GW_VERBS_DEVICE=strict_ib1,strict_roce0,strict_ib0'],
      'suites': ['slow'],
    },
  }
endif

foreach name, run : conformance_runs
  test(
    'conformance-' + name,
    run.get('program', conformance),
    args: run['args'],
    env: run.get('env', []),
    suite: ['conformance'] + run.get('suites', []),
    depends: [gradwire_command, module_targets],
    # A job wants every core, and some cases have timeouts of a second. The long runs mostly wait.
    is_parallel: 'long' in run.get('suites', []),
    timeout: 900,
  )
endforeach

# The short form has each kind of fault once on each driver.
soak_runs = {
  'soak-short': [['--jobs', '4', '--patience', '2', '--all'], 'slow'],
  'soak': [['--jobs', '2', '--faults', '1000'], 'long'],
}
foreach name, run : soak_runs
  test(
    'conformance-' + name,
    find_program('soak.sh'),
    args: [run[0], meson.project_build_root()],
    suite: ['conformance', 'privileged', run[1]],
    depends: [conformance, gradwire_command, module_targets],
    is_parallel: false,
    timeout: name == 'soak' ? 3600 : 600,
  )
endforeach

# The default run has every case with fewer turns, and those of four ranks on shm only.
endurance_drivers = {'shm': [], 'udp': [], 'tcp': []}
if 'dpdk' in driver_modules
  endurance_drivers += {'dpdk': []}
endif
if 'verbs' in driver_modules
  endurance_drivers += {'verbs': [strict_verbs_env]}
endif
foreach driver, env : endurance_drivers
  brief = driver == 'shm' ? ['--scale=4', 'open_blames_*'] : ['--scale=25', '--max-ranks=3']
  runs = {
    'endurance': [[brief, 'endures_*'], []],
    'endurance-at-length': [['--time-limit=900', 'endures_*'], ['long']],
    'over-4-gib': [['--time-limit=900', 'huge_*'], ['long']],
  }
  foreach name, run : runs
    test(
      'conformance-@0@-@1@'.format(name, driver),
      conformance,
      args: ['--driver=' + driver, run[0]],
      env: env,
      suite: ['conformance', 'slow'] + run[1],
      depends: [gradwire_command, module_targets],
      is_parallel: name != 'over-4-gib',
      timeout: 3600,
    )
  endforeach
endforeach
