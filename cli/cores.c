#include "cli/cores.h"

#include <stdlib.h>

void cores_read(struct cores *cores)
{
    struct gw_cpu_mask mask;
    *cores = (struct cores){.cpus = gw_mask_get(&mask) ? gw_cpus_describe("", &mask) : NULL};
    if (cores->cpus)
        cores->count = gw_mask_count(&mask);
}

void cores_free(struct cores *cores)
{
    free(cores->cpus);
    *cores = (struct cores){0};
}

/* The number of hardware threads of the physical core that starts at cpus[first]. */
static int threads_at(const struct cores *cores, int first)
{
    int end = first + 1;
    while (end < cores->count && cores->cpus[end].core == cores->cpus[first].core)
        end++;
    return end - first;
}

int cores_physical(const struct cores *cores)
{
    int physical = 0;
    for (int first = 0; first < cores->count; first += threads_at(cores, first))
        physical++;
    return physical;
}

static int start_of_core(const struct cores *cores, int index)
{
    int first = 0;
    while (index-- > 0)
        first += threads_at(cores, first);
    return first;
}

/* How many ranks fit if no physical core takes more than `depth`. */
static int room_at_depth(const struct cores *cores, int depth)
{
    int room = 0;
    for (int first = 0; first < cores->count; first += threads_at(cores, first))
        room += threads_at(cores, first) < depth ? threads_at(cores, first) : depth;
    return room;
}

/* Crowds cores as little as it can: all take depth - 1 ranks, and the first ones take one more. */
static struct core_share share_threads(const struct cores *cores, int rank, int ranks)
{
    int depth = 1;
    while (room_at_depth(cores, depth) < ranks)
        depth++;
    int extra = ranks - room_at_depth(cores, depth - 1);
    for (int first = 0;; first += threads_at(cores, first)) {
        int threads = threads_at(cores, first);
        int tenants = threads < depth ? threads : depth - 1;
        if (threads >= depth && extra-- > 0)
            tenants++;
        if (tenants > 0 && rank < tenants) {
            int from = rank * threads / tenants;
            return (struct core_share){first + from, (rank + 1) * threads / tenants - from};
        }
        rank -= tenants;
    }
}

static struct core_share share_cores(const struct cores *cores, int rank, int ranks)
{
    int physical = cores_physical(cores);
    if (ranks > physical)
        return share_threads(cores, rank, ranks);
    int first = start_of_core(cores, rank * physical / ranks);
    return (struct core_share){first, start_of_core(cores, (rank + 1) * physical / ranks) - first};
}

/* Cores are cut apart only if some rank would otherwise have too few CPUs. */
static struct core_share share_evenly(const struct cores *cores, int rank, int ranks, int width)
{
    for (int other = 0; width > 1 && other < ranks; other++) {
        if (share_cores(cores, other, ranks).count < width) {
            int first = rank * cores->count / ranks;
            return (struct core_share){first, (rank + 1) * cores->count / ranks - first};
        }
    }
    return share_cores(cores, rank, ranks);
}

/* The NUMA node that starts at cpus[first]. */
static struct cores node_at(const struct cores *cores, int first)
{
    struct cores node = {cores->cpus + first, 1};
    while (first + node.count < cores->count && node.cpus[node.count].node == node.cpus->node)
        node.count++;
    return node;
}

/* How many ranks fit if each gets `width` CPUs of one node. */
static int room_on_nodes(const struct cores *cores, int width)
{
    int room = 0;
    for (int first = 0; first < cores->count; first += node_at(cores, first).count)
        room += node_at(cores, first).count / width;
    return room;
}

/* Makes the narrowest share as wide as it can be, and spreads the ranks over the nodes. */
static struct core_share share_nodes(const struct cores *cores, int rank, int ranks, int width)
{
    int widest = width;
    while (room_on_nodes(cores, widest + 1) >= ranks)
        widest++;
    int extra = ranks - room_on_nodes(cores, widest + 1);
    int slack = room_on_nodes(cores, widest) - room_on_nodes(cores, widest + 1);
    for (int first = 0;; first += node_at(cores, first).count) {
        struct cores node = node_at(cores, first);
        int tenants = node.count / (widest + 1);
        /* The extra ranks go to the nodes in proportion to the room that each has left. */
        int room = node.count / widest - tenants;
        int taken = slack > 0 ? (extra * room + slack - 1) / slack : 0;
        tenants += taken;
        extra -= taken;
        slack -= room;
        if (rank < tenants) {
            struct core_share share = share_evenly(&node, rank, tenants, width);
            return (struct core_share){first + share.first, share.count};
        }
        rank -= tenants;
    }
}

struct core_share cores_share(const struct cores *cores, int rank, int ranks, int width)
{
    if (ranks * width > cores->count)
        return (struct core_share){0, cores->count};
    if (room_on_nodes(cores, width) < ranks)
        return share_evenly(cores, rank, ranks, width);
    return share_nodes(cores, rank, ranks, width);
}

bool cores_pin(const struct cores *cores, int rank, int ranks, int width)
{
    struct core_share share = cores_share(cores, rank, ranks, width);
    if (share.count == cores->count)
        return true;
    struct gw_cpu_mask mask = {0};
    for (int i = 0; i < share.count; i++)
        gw_mask_add(&mask, cores->cpus[share.first + i].id);
    return gw_mask_set(&mask);
}
