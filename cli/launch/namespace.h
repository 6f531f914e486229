#ifndef GW_CLI_LAUNCH_NAMESPACE_H
#define GW_CLI_LAUNCH_NAMESPACE_H

#include <stdbool.h>

/*
 * Move the caller, which has one thread, into an empty network namespace, where it and the programs
 * it runs may configure links and open packet sockets. Its user id stays the same. False with
 * errno set on failure.
 */
bool namespace_enter(void);

#endif
