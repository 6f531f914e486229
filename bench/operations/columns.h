/* Columns that several operations' tables have. */
#ifndef GW_BENCH_OPERATIONS_COLUMNS_H
#define GW_BENCH_OPERATIONS_COLUMNS_H

// clang-format off
/* Those of perftest's latency tests, after the first. */
#define BENCH_PERFTEST_COLUMNS                          \
    {"#iterations", NULL, "iterations", 11, 0, NULL},   \
    {"t_min", "[usec]", "min_us", 9, 2, NULL},          \
    {"t_max", "[usec]", "max_us", 9, 2, NULL},          \
    {"t_typical", "[usec]", "time_us", 9, 2, NULL},     \
    {"t_avg", "[usec]", "mean_us", 9, 2, NULL},         \
    {"t_stdev", "[usec]", "stdev_us", 9, 2, NULL},      \
    {"99%", "[usec]", "p99_us", 9, 2, NULL},            \
    {"99.9%", "[usec]", "p999_us", 9, 2, NULL},         \
    {"#wrong", NULL, "wrong", 7, 0, NULL}
// clang-format on

#endif
