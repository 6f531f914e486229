#include "drivers/verbs/numa.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NODES "/sys/devices/system/node/node"

/* The number at `position` in a file's first line, or -1. */
static int read_number(const char *path, unsigned position)
{
    char line[4096];
    FILE *file = fopen(path, "re");
    if (!file)
        return -1;
    char *text = fgets(line, sizeof line, file);
    fclose(file);
    for (char *end; text; text = end) {
        long number = strtol(text, &end, 10);
        if (end == text)
            break;
        if (position-- == 0)
            return number >= 0 && number <= INT16_MAX ? (int)number : -1;
    }
    return -1;
}

static bool node_exists(int node)
{
    char path[sizeof NODES + 32];
    snprintf(path, sizeof path, NODES "%d", node);
    return access(path, F_OK) == 0;
}

static bool node_has(int node, int cpu)
{
    char path[sizeof NODES + 32];
    snprintf(path, sizeof path, NODES "%d/cpu%d", node, cpu);
    return access(path, F_OK) == 0;
}

int gw_verbs_own_node(void)
{
    cpu_set_t allowed;
    unsigned here, node;
    if (getcpu(&here, &node) != 0 || sched_getaffinity(getpid(), sizeof allowed, &allowed) != 0)
        return -1;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && !node_has((int)node, cpu))
            return -1;
    return (int)node;
}

int gw_verbs_node_of(const struct ibv_device *device)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/device/numa_node", device->ibdev_path);
    return read_number(path, 0);
}

uint8_t gw_verbs_distance(int from, int to)
{
    if (from < 0 || to < 0 || !node_exists(to))
        return UINT8_MAX;
    /* The row has a column for each node that is there, and their numbers may have gaps. */
    unsigned column = 0;
    for (int node = 0; node < to; node++)
        column += node_exists(node);
    char path[sizeof NODES + 32];
    snprintf(path, sizeof path, NODES "%d/distance", from);
    int distance = read_number(path, column);
    return distance < 0 || distance > UINT8_MAX ? UINT8_MAX : (uint8_t)distance;
}
