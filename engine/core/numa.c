#include "engine/core/numa.h"

#include <limits.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    NODES_MAX = 1024,
    WORD_BITS = sizeof(unsigned long) * CHAR_BIT,
};

int gw_numa_here(void)
{
    unsigned cpu, node;
    return getcpu(&cpu, &node) == 0 ? (int)node : 0;
}

void gw_numa_prefer(void *start, size_t bytes, int node)
{
    int policy = MPOL_DEFAULT;
    if (syscall(SYS_get_mempolicy, &policy, NULL, 0UL, NULL, 0UL) != 0 || policy != MPOL_DEFAULT)
        return;
    if (node < 0 || node >= NODES_MAX) {
        syscall(SYS_mbind, start, bytes, (long)MPOL_DEFAULT, NULL, 0UL, 0UL);
        return;
    }
    unsigned long nodes[NODES_MAX / WORD_BITS] = {0};
    nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    /* The kernel reads one bit fewer than it is told. */
    syscall(SYS_mbind, start, bytes, (long)MPOL_PREFERRED, nodes, NODES_MAX + 1UL,
            (unsigned long)MPOL_MF_MOVE);
}

size_t gw_page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}
