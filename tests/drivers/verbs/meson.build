if not ibverbs_dep.found()
  subdir_done()
endif

foreach module : module_targets
  if module.name() == 'gradwire-verbs'
    verbs_objects = module.extract_all_objects(recursive: false)
  endif
endforeach

# The driver is linked in, so that the tests can stand between it and libibverbs.
verbs_test_deps = [ibverbs_dep, driver_support_dep, cmocka_dep]
verbs_test_lib = static_library(
  'verbs_test',
  'host.c',
  'placement.c',
  '../../../engine/core/settings.c',
  objects: verbs_objects,
  dependencies: verbs_test_deps,
)

test(
  'verbs-choose',
  executable('test_choose', 'test_choose.c', link_with: verbs_test_lib, dependencies: verbs_test_deps),
  suite: 'verbs',
)

subdir('strict')
test(
  'verbs-strict',
  executable(
    'test_strict',
    'test_strict.c',
    link_with: verbs_test_lib,
    link_whole: strict_verbs_lib,
    dependencies: verbs_test_deps,
  ),
  suite: ['verbs', 'tsan'],
  timeout: 120,
)

foreach name, wrapped : {'traffic': 'ibv_create_qp', 'faults': 'ibv_get_async_event'}
  program = executable(
    'test_' + name,
    'test_@0@.c'.format(name),
    link_with: verbs_test_lib,
    link_args: '-Wl,--wrap=' + wrapped,
    dependencies: verbs_test_deps,
  )
  test(
    'verbs-' + name,
    vm,
    args: ['--timeout', '240', program],
    suite: ['verbs', 'vm'],
    is_parallel: false,
    timeout: 300,
  )
endforeach
