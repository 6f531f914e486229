codec_test = executable(
  'test-codec',
  'main.c',
  'reference.c',
  'reference_sparse.c',
  'support.c',
  'test_damage.c',
  'test_decode.c',
  'test_encode.c',
  'test_lossless.c',
  'test_mix.c',
  'test_reduce.c',
  'test_sparse.c',
  'test_table.c',
  'test_threshold.c',
  dependencies: [proto_dep, cmocka_dep],
)
codec_samples = get_option('b_sanitize') == 'none' ? '280' : '140'
foreach kernels : ['portable', 'avx2', 'avx512']
  test('codec-' + kernels, codec_test, args: [kernels, codec_samples], suite: 'codec', timeout: 120)
endforeach

# The guest's CPU lacks AVX-512, so there a wrong choice or a stray instruction is fatal.
test(
  'codec-older-cpu',
  vm,
  args: ['--timeout', '120', codec_test, 'auto', '4'],
  suite: ['codec', 'vm'],
  is_parallel: false,
  timeout: 180,
)
