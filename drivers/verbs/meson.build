# 1.13 came with rdma-core 35, and has ibv_is_fork_initialized.
ibverbs_dep = dependency('libibverbs', version: '>=1.13', required: get_option('verbs'))
if ibverbs_dep.found()
  driver_modules += {
    'verbs': {
      'sources': files(
        'choose.c',
        'device.c',
        'failure.c',
        'link.c',
        'memory.c',
        'module.c',
        'numa.c',
        'options.c',
        'path.c',
        'queue.c',
        'rails.c',
        'receive.c',
        'resends.c',
        'send.c',
        'survey.c',
      ),
      'dependencies': [ibverbs_dep],
    },
  }
endif
