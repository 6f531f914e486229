/* Gives each rank its environment, cores and standard input, and starts it. */
#ifndef GW_CLI_LAUNCH_SPAWN_H
#define GW_CLI_LAUNCH_SPAWN_H

#include <signal.h>
#include <sys/types.h>

#include "cli/launch.h"

/*
 * Start every rank with the signal mask `mask`. Returns 0, or reports why not and returns an exit
 * status; either way `pids` has those that were started. For the keeper only: it changes the
 * caller's environment and perhaps its namespaces, and holds the job's port until the caller exits.
 */
int spawn_ranks(const struct launch_options *options, char *const *argv, const sigset_t *mask,
                pid_t *pids);

#endif
