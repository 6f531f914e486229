builtin_driver_sources += files('shm.c', 'traffic.c')
