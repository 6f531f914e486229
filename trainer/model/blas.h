/* Matrix products on OpenBLAS, on the calling thread alone. */
#ifndef GW_TRAINER_MODEL_BLAS_H
#define GW_TRAINER_MODEL_BLAS_H

#include <stdbool.h>
#include <stddef.h>

#include "trainer/failure.h"

/*
 * Load OpenBLAS for the rest of the process. This changes the environment, so call it before any
 * thread starts, and so before gw_open().
 */
int blas_load(struct failure *failure);

/* OpenBLAS's name for the kernels in use, such as "Haswell". */
const char *blas_kernels(void);

struct blas_factor {
    const float *values; /* row by row, without gaps */
    bool transposed;
};

static inline struct blas_factor blas_plain(const float *values)
{
    return (struct blas_factor){values, false};
}

static inline struct blas_factor blas_transposed(const float *values)
{
    return (struct blas_factor){values, true};
}

/* out = a b, where out is rows x columns and the sums have `depth` terms. */
void blas_multiply(float *out, struct blas_factor a, struct blas_factor b, size_t rows,
                   size_t columns, size_t depth);

/* out += a b. */
void blas_multiply_add(float *out, struct blas_factor a, struct blas_factor b, size_t rows,
                       size_t columns, size_t depth);

/* `in` is rows x columns. */
void blas_transpose(float *out, const float *in, size_t rows, size_t columns);

#endif
