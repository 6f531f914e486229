proto_sources += files('state.c')
