#include "trainer/federated/merge.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/*
 * Adding and taking away this rounds a term to a multiple of 2^-44. Sums of those are exact, and so
 * the same in any order, while no parameter's change reaches 128.
 */
#define ROUNDER 0x1.8p8

bool merge_open(struct merge *merge, const struct federated_settings *settings, size_t count,
                bool yogi)
{
    *merge = (struct merge){settings, count, .sum = calloc((yogi ? 3 : 1) * count, sizeof(double))};
    if (merge->sum && yogi) {
        merge->first_moment = merge->sum + count;
        merge->second_moment = merge->sum + 2 * count;
        for (size_t i = 0; i < count; i++)
            merge->second_moment[i] = settings->epsilon;
    }
    return merge->sum != NULL;
}

void merge_close(struct merge *merge)
{
    free(merge->sum);
}

void merge_begin(struct merge *merge, double most_weight)
{
    memset(merge->sum, 0, merge->count * sizeof *merge->sum);
    merge->weight = 0;
    merge->most_weight = most_weight;
}

static bool all_finite(const float *values, size_t count)
{
    int finite = 1;
    for (size_t i = 0; i < count; i++)
        finite &= isfinite(values[i]) != 0;
    return finite;
}

bool merge_add(struct merge *merge, const float *change, double weight)
{
    if (!all_finite(change, merge->count))
        return false;
    double share = weight / merge->most_weight, *sum = merge->sum;
    for (size_t i = 0, count = merge->count; i < count; i++)
        sum[i] += (share * change[i] + ROUNDER) - ROUNDER;
    merge->weight += weight;
    return true;
}

static double yogi_step(const struct merge *merge, size_t i, double change)
{
    const struct federated_settings *settings = merge->settings;
    double *first = &merge->first_moment[i], *second = &merge->second_moment[i];
    double square = change * change;
    *first = settings->beta1 * *first + (1 - settings->beta1) * change;
    *second -= (1 - settings->beta2) * square * ((*second > square) - (*second < square));
    return *first / (sqrt(*second) + settings->epsilon);
}

bool merge_apply(struct merge *merge, float *parameters)
{
    double scale = merge->most_weight / merge->weight;
    for (size_t i = 0; i < merge->count; i++) {
        double change = merge->sum[i] * scale;
        double step = merge->first_moment ? yogi_step(merge, i, change) : change;
        parameters[i] = (float)(parameters[i] + merge->settings->server_rate * step);
    }
    return all_finite(parameters, merge->count);
}
