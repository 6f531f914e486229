/* Starts the ranks of a job on this host and waits for them. */
#ifndef GW_CLI_LAUNCH_H
#define GW_CLI_LAUNCH_H

#include <stdbool.h>

enum {
    LAUNCH_RANKS_MAX = 4096
};

struct launch_options {
    int ranks;
    const char *driver; /* NULL leaves it to GW_DRIVER */
    bool keep_going;
    bool follows_rank_0; /* that alone ends the job, and gives its status */
    int restarts;        /* of each rank that fails while the job keeps going */
    bool unpinned;
    double grace; /* seconds from asking the ranks to end until killing them; 0 is the default */
};

/* Run argv, which ends with NULL, as every rank. Returns 0 only if every rank did. */
int launch_program(const struct launch_options *options, char *const *argv);

/*
 * For a subcommand with -n. With options->ranks above 0, run this program's `argv` (the
 * subcommand's name first) as every rank, set *status and return true. In those ranks, and without
 * -n, set GW_DRIVER if one is named and return false: the caller goes on as a rank.
 */
bool launch_self(const struct launch_options *options, int argc, char **argv, int *status);

#endif
