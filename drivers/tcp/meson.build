builtin_driver_sources += files('connect.c', 'measure.c', 'receive.c', 'send.c', 'tcp.c', 'watch.c')
