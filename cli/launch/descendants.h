/* Reaches every process below the caller, which is a subreaper, so that none can slip away. */
#ifndef GW_CLI_LAUNCH_DESCENDANTS_H
#define GW_CLI_LAUNCH_DESCENDANTS_H

#include <stdbool.h>
#include <sys/types.h>

/* The nearest process below any `ancestor` for which `suits` holds, or 0. */
pid_t descendants_find(pid_t ancestor, bool (*suits)(pid_t pid));

/* False, with nothing sent, if /proc cannot tell who they are. */
bool descendants_signal(int number);

/* Kill and reap them all. Reports those that outlast it, as a process stuck in the kernel can. */
void descendants_kill(void);

#endif
