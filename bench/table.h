/* Prints rows for people. Every line but a row starts with '#', so that plotting tools skip it. */
#ifndef GW_BENCH_TABLE_H
#define GW_BENCH_TABLE_H

#include "bench/bench.h"

/* `setup` is an object of what all rows share. */
void bench_print_header(const struct bench_operation *operation, json_t *setup);
void bench_print_row(const struct bench_column *columns, const json_t *row);

#endif
