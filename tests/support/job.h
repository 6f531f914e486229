/* Starts the job of one case, bounds its time and judges it. */
#ifndef GW_TESTS_SUPPORT_JOB_H
#define GW_TESTS_SUPPORT_JOB_H

#include "tests/support/case.h"

struct job_options {
    const char *launcher; /* the gradwire command */
    const char *driver;
    const char *edges; /* replaces the graphs that cases write; may be NULL */
    unsigned scale;
    double patience;
    double time_limit; /* seconds for one job */
    bool threads;      /* the ranks are threads of one process */
    bool backtrace;    /* have gdb print the stacks of a job that hangs */
};

enum job_result {
    JOB_PASSED,
    JOB_SKIPPED,
    JOB_FAILED
};

/*
 * Run this executable again as `--rank-of CASE FOLDER` under the launcher, or once as
 * `--threads-of CASE FOLDER`. Why a job failed goes to standard error.
 */
enum job_result job_run(const struct job_options *options, const struct test_case *test);

/* Whether the launcher can lay out this many ranks here. If not, it has said why. */
bool job_can_launch(const struct job_options *options, int ranks);

#endif
