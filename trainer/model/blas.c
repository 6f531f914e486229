/*
 * OpenBLAS picks its kernels and starts a spinning thread per core as soon as it is loaded. Only
 * the environment can steer that, so it is loaded here and not by the linker. The other
 * subcommands then never pay for it.
 */
#include "trainer/model/blas.h"

#include <cblas.h>
#include <dlfcn.h>
#include <stdlib.h>

#define LIBRARY "libopenblas.so.0"

static __typeof__(cblas_sgemm) *sgemm;
static __typeof__(openblas_get_corename) *core_name;

/* OpenBLAS goes by the CPU's model number, and may give a model newer than itself SSE3 kernels. */
static const char *kernels_by_features(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        return "SkylakeX";
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return "Haswell";
#endif
    return NULL;
}

int blas_load(struct failure *failure)
{
    const char *kernels = kernels_by_features();
    if ((kernels && setenv("OPENBLAS_CORETYPE", kernels, 0) != 0) ||
        setenv("OPENBLAS_NUM_THREADS", "1", 1) != 0 || setenv("OMP_NUM_THREADS", "1", 1) != 0)
        return FAIL_NO_MEMORY(failure, "the environment");

    void *library = dlopen(LIBRARY, RTLD_NOW);
    if (!library)
        library = dlopen(OPENBLAS_FOLDER "/" LIBRARY, RTLD_NOW);
    if (library) {
        sgemm = (__typeof__(sgemm))dlsym(library, "cblas_sgemm");
        core_name = (__typeof__(core_name))dlsym(library, "openblas_get_corename");
    }
    if (!sgemm || !core_name)
        return FAIL(failure, -ENOENT,
                    "cannot load OpenBLAS (%s); install libopenblas0, or add the folder of " LIBRARY
                    " to LD_LIBRARY_PATH",
                    dlerror());
    return 0;
}

const char *blas_kernels(void)
{
    return core_name();
}

static void multiply(float *out, float kept, struct blas_factor a, struct blas_factor b,
                     size_t rows, size_t columns, size_t depth)
{
    blasint m = (blasint)rows, n = (blasint)columns, k = (blasint)depth;
    sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
          b.transposed ? CblasTrans : CblasNoTrans, m, n, k, 1, a.values, a.transposed ? m : k,
          b.values, b.transposed ? k : n, kept, out, n);
}

void blas_multiply(float *out, struct blas_factor a, struct blas_factor b, size_t rows,
                   size_t columns, size_t depth)
{
    multiply(out, 0, a, b, rows, columns, depth);
}

void blas_multiply_add(float *out, struct blas_factor a, struct blas_factor b, size_t rows,
                       size_t columns, size_t depth)
{
    multiply(out, 1, a, b, rows, columns, depth);
}

void blas_transpose(float *restrict out, const float *restrict in, size_t rows, size_t columns)
{
    for (size_t column = 0; column < columns; column++)
        for (size_t row = 0; row < rows; row++)
            out[column * rows + row] = in[row * columns + column];
}
