test_support_lib = static_library(
  'test_support',
  files(
    'alarm.c',
    'averaging.c',
    'board.c',
    'buffer.c',
    'calls.c',
    'check.c',
    'coding.c',
    'consensus.c',
    'footprint.c',
    'healing.c',
    'job.c',
    'membership.c',
    'numbers.c',
    'parcels.c',
    'rank.c',
    'reduction.c',
    'tables.c',
  ),
  include_directories: [root_include, public_include],
)
test_support_dep = declare_dependency(
  link_with: test_support_lib,
  include_directories: root_include,
  dependencies: [gradwire_dep, threads_dep, math_dep],
)
