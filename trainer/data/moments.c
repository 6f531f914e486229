#include "trainer/data/moments.h"

#include <math.h>
#include <stdlib.h>

bool moments_init(struct moments *moments, size_t features, bool real)
{
    *moments = (struct moments){
        .features = features,
        .real = real,
        .sums = calloc(features, sizeof *moments->sums),
        .means = calloc(features, sizeof *moments->means),
        .squared_deviations = calloc(features, sizeof *moments->squared_deviations),
    };
    return moments->sums && moments->means && moments->squared_deviations;
}

void moments_free(struct moments *moments)
{
    free(moments->sums);
    free(moments->means);
    free(moments->squared_deviations);
}

static void add_bytes(struct moments *moments, const uint8_t *restrict values)
{
    uint64_t *restrict sums = moments->sums;
    uint64_t squares = 0;
    for (size_t i = 0, features = moments->features; i < features; i++) {
        sums[i] += values[i];
        squares += (uint32_t)(values[i] * values[i]);
    }
    moments->sum_of_squares += squares;
}

static void add_floats(struct moments *moments, const float *values)
{
    double share = 1 / (double)moments->count;
    for (size_t i = 0; i < moments->features; i++) {
        double deviation = values[i] - moments->means[i];
        moments->means[i] += deviation * share;
        moments->squared_deviations[i] += deviation * (values[i] - moments->means[i]);
    }
}

void moments_add(struct moments *moments, const void *sample)
{
    moments->count++;
    if (moments->real)
        add_floats(moments, sample);
    else
        add_bytes(moments, sample);
}

static double mean_of(const struct moments *moments, size_t feature)
{
    return moments->real ? moments->means[feature]
                         : (double)moments->sums[feature] / (double)moments->count;
}

void moments_means(const struct moments *moments, float *means)
{
    for (size_t i = 0; i < moments->features; i++)
        means[i] = (float)mean_of(moments, i);
}

static float scale_for(double variance)
{
    return variance > 1e-60 ? (float)(1 / sqrt(variance)) : 0;
}

float moments_common_scale(const struct moments *moments)
{
    double count = (double)moments->count, variance = (double)moments->sum_of_squares / count;
    for (size_t i = 0; i < moments->features; i++)
        if (moments->real)
            variance += moments->squared_deviations[i] / count;
        else
            variance -= mean_of(moments, i) * mean_of(moments, i);
    variance /= (double)moments->features;
    /* Below this, the variance of bytes is only the rounding of the difference above. */
    return moments->real || variance > 1e-6 ? scale_for(variance) : 1;
}

void moments_separate_scales(const struct moments *moments, float *scales)
{
    for (size_t i = 0; i < moments->features; i++)
        scales[i] = scale_for(moments->squared_deviations[i] / (double)moments->count);
}
