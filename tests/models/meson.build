foreach name : ['shm_loan', 'shm_ring', 'shm_sleep', 'submissions', 'token']
  test(
    'model-' + name,
    find_program('check'),
    args: files(name + '.pml'),
    suite: ['models', 'slow'],
    timeout: 600,
  )
endforeach
