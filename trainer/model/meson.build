model_sources = files('blas.c', 'cnn.c', 'convolution.c', 'dense.c', 'loss.c', 'model.c', 'svm.c')
