/* Lists of hosts as Slurm writes them: "login,node[01-04,7],rack[1-2]n[1-8]". */
#ifndef GW_ENGINE_CORE_HOSTLIST_H
#define GW_ENGINE_CORE_HOSTLIST_H

#include "engine/core/launcher.h"

/* 1 with the nth host in `host`, 0 past the last, or -1 if the list is malformed that far. */
int gw_hostlist_nth(const char *list, uint64_t nth, char host[GW_HOST_MAX]);

#endif
