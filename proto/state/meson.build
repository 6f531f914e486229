proto_sources += files('fused.c', 'state.c')
