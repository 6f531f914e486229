model_sources = files('blas.c', 'dense.c', 'loss.c', 'model.c')
