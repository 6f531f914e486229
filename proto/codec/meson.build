proto_sources += files(
  'codec.c',
  'gaps.c',
  'integer_mean.c',
  'kernels.c',
  'kernels/portable.c',
  'lossless.c',
  'sparse.c',
  'table.c',
  'threshold.c',
  'values.c',
)
if host_machine.cpu_family() == 'x86_64'
  proto_sources += files('kernels/avx2.c', 'kernels/avx512.c')
endif
