/* The mean and the variance of each feature, gathered sample by sample. */
#ifndef GW_TRAINER_DATA_MOMENTS_H
#define GW_TRAINER_DATA_MOMENTS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct moments {
    size_t features, count;
    bool real;
    /* Of bytes, exactly: */
    uint64_t *sums;
    uint64_t sum_of_squares;
    /* Of floats, by Welford's method, which a large mean does not disturb: */
    double *means, *squared_deviations;
};

/* False if memory ran out. Call moments_free() either way. */
bool moments_init(struct moments *moments, size_t features, bool real);
void moments_free(struct moments *moments);

void moments_add(struct moments *moments, const void *sample);

void moments_means(const struct moments *moments, float *means);

/* The factor that makes the mean of the features' variances 1. */
float moments_common_scale(const struct moments *moments);

/* Of floats: the factors that make each variance 1. A feature that never varies gets 0. */
void moments_separate_scales(const struct moments *moments, float *scales);

#endif
