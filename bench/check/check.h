/* `gradwire bench check`: tests a job's network, link by link and then under load. */
#ifndef GW_BENCH_CHECK_CHECK_H
#define GW_BENCH_CHECK_CHECK_H

#include <stdbool.h>
#include <stddef.h>

struct check_options {
    double seconds;  /* for each measurement */
    size_t bytes;    /* the longest message */
    double min_gbps; /* 0 accepts any rate */
    bool json;
};

/*
 * Join the job that the environment describes and test it. The lowest rank prints to standard
 * output. Returns false if a link was broken, spoiled data or fell below the minimum.
 */
bool check_run(const struct check_options *options);

#endif
