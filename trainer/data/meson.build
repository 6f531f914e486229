data_sources = files('dataset.c', 'files.c', 'idx.c')
