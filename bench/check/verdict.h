/* Turns the ranks' reports into the records that docs/commands.md describes, and prints them. */
#ifndef GW_BENCH_CHECK_VERDICT_H
#define GW_BENCH_CHECK_VERDICT_H

#include "bench/check/check.h"
#include "bench/host/facts.h"

/*
 * A report is {"rank", "host", "links", "incast", "all_to_all", "counters"}, and its "links" has an
 * entry for each rank. Returns a new array of records; the last is the summary.
 */
json_t *check_judge(const json_t *reports, int ranks, const struct check_options *options);

void check_print(const json_t *records, const struct check_options *options);

/* Gbit/s of the records of one test, and one driver unless that is NULL. */
struct check_spread {
    size_t count;
    double least, median, upper_quartile, most;
};

struct check_spread check_spread_of(const json_t *records, const char *test, const char *driver);

#endif
