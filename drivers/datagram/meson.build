driver_support_sources += files('link.c', 'queue.c')
