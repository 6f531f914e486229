builtin_driver_sources += files('self.c')
