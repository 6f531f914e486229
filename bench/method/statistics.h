#ifndef GW_BENCH_METHOD_STATISTICS_H
#define GW_BENCH_METHOD_STATISTICS_H

#include <jansson.h>
#include <stddef.h>

struct bench_statistics {
    double min, max, median, mean, stdev;
    double p99, p999; /* the least sample that this share of all does not exceed */
};

/* Sorts the samples. All is 0 if there are none. */
struct bench_statistics bench_summarize(double *samples, size_t count);

/* Add seconds * scale to a JSON object, as time_us (the median), min_us, max_us and so on. */
void bench_put_times(json_t *object, const struct bench_statistics *seconds, double scale);

#endif
