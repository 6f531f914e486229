/* The parent of the ranks: starts them, watches them, and leaves no process behind. */
#ifndef GW_CLI_LAUNCH_KEEPER_H
#define GW_CLI_LAUNCH_KEEPER_H

#include "cli/launch.h"

/* A signal that the launcher got. */
struct keeper_signal {
    int number;
    int from_keyboard; /* then the terminal has sent it to the ranks too */
};

/*
 * Run the job and return its exit status. The caller is a fresh child with one thread, and exits
 * afterwards. `launcher` delivers keeper_signal messages; when it closes, the job is killed.
 */
int keeper_run(const struct launch_options *options, char *const *argv, int launcher);

#endif
