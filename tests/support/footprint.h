/* What a process holds of the host. */
#ifndef GW_TESTS_SUPPORT_FOOTPRINT_H
#define GW_TESTS_SUPPORT_FOOTPRINT_H

#include "tests/support/rank.h"

struct footprint {
    int descriptors;
    int threads;
    int shared_mappings;
};

int count_entries(const char *path);
/* Those whose line in /proc/self/maps has this text. */
int count_mappings(const char *text);
/* A line of /proc/self/status that is in kB, such as "VmRSS". */
size_t status_bytes(const char *name);

struct footprint footprint_now(const struct rank *r);
/* Fails unless the process is back to that. */
void check_footprint(struct rank *r, struct footprint before);

#endif
