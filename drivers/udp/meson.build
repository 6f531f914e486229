builtin_driver_sources += files('address.c', 'udp.c')
