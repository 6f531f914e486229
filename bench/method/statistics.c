#include "bench/method/statistics.h"

#include <math.h>
#include <stdlib.h>

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left;
    double b = *(const double *)right;
    return (a > b) - (a < b);
}

static double per_mille(const double *sorted, size_t count, size_t share)
{
    return sorted[(count * share + 999) / 1000 - 1];
}

struct bench_statistics bench_summarize(double *samples, size_t count)
{
    if (count == 0)
        return (struct bench_statistics){0};
    qsort(samples, count, sizeof *samples, compare);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += samples[i];
    double mean = sum / (double)count;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (samples[i] - mean) * (samples[i] - mean);
    return (struct bench_statistics){
        .min = samples[0],
        .max = samples[count - 1],
        .median = (samples[(count - 1) / 2] + samples[count / 2]) / 2,
        .mean = mean,
        .stdev = count > 1 ? sqrt(squares / (double)(count - 1)) : 0,
        .p99 = per_mille(samples, count, 990),
        .p999 = per_mille(samples, count, 999),
    };
}

void bench_put_times(json_t *object, const struct bench_statistics *seconds, double scale)
{
    double to_us = scale * 1e6;
    json_object_set_new(object, "time_us", json_real(seconds->median * to_us));
    json_object_set_new(object, "min_us", json_real(seconds->min * to_us));
    json_object_set_new(object, "max_us", json_real(seconds->max * to_us));
    json_object_set_new(object, "mean_us", json_real(seconds->mean * to_us));
    json_object_set_new(object, "stdev_us", json_real(seconds->stdev * to_us));
    json_object_set_new(object, "p99_us", json_real(seconds->p99 * to_us));
    json_object_set_new(object, "p999_us", json_real(seconds->p999 * to_us));
}
