/* An Ethernet of veth pairs on a bridge, in a network namespace that reaches nothing else. */
#ifndef GW_CLI_LAUNCH_BRIDGE_H
#define GW_CLI_LAUNCH_BRIDGE_H

#include <stdbool.h>

/* The name of a rank's end of its pair, as a format. */
#define BRIDGE_RANK_INTERFACE "rank%d"

/* Move the caller, which has one thread, into a new such namespace, or report why not. */
bool bridge_create(int ranks);

#endif
