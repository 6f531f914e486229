# The trainer on 2 and 4 lanes of every driver.
train_on_lanes = files('train.sh')
lane_runs = {'shm': {}, 'tcp': {}, 'udp': {}}
if 'dpdk' in driver_modules
  lane_runs += {'dpdk': {'suites': ['privileged']}}
endif
if 'verbs' in driver_modules
  lane_runs += {
    'verbs': {'guest': true, 'suites': ['vm']},
    'verbs-strict': {'env': [strict_verbs_env]},
  }
endif
foreach name, run : lane_runs
  arguments = [gradwire_command, gradwire_command, name.split('-')[0], '3', '2', '4']
  test(
    'trainer-lanes-' + name,
    'guest' in run ? vm : find_program('train.sh'),
    args: ['guest' in run ? train_on_lanes : [], arguments],
    env: run.get('env', []),
    depends: module_targets,
    suite: ['trainer', 'long'] + run.get('suites', []),
    timeout: 660,
  )
endforeach
