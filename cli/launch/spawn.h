/* Gives each rank its environment, cores and standard input, and starts it. */
#ifndef GW_CLI_LAUNCH_SPAWN_H
#define GW_CLI_LAUNCH_SPAWN_H

#include <signal.h>
#include <sys/types.h>

#include "cli/cores.h"
#include "cli/launch.h"
#include "cli/launch/dpdk_network.h"

struct spawn_plan {
    /* From the caller, who zeroes the rest and frees the cores. */
    const struct launch_options *options;
    char *const *argv;
    sigset_t mask;

    pid_t keeper, group;
    struct cores cores;
    struct dpdk_network network;
    bool started; /* so a rank that starts now rejoins */
};

/*
 * Start every rank. Returns 0, or reports why not and returns an exit status; either way `pids` has
 * those that were started. For the keeper only: it changes the caller's environment and perhaps its
 * namespaces, and holds the job's port until the caller exits.
 */
int spawn_ranks(struct spawn_plan *plan, pid_t *pids);

/* The same for one rank, afterwards. */
int spawn_rank(const struct spawn_plan *plan, int rank, pid_t *pid);

#endif
