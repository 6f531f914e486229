#include "cli/cores.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* The most that Linux supports; a plain cpu_set_t holds only 1024. */
#define CPUS_MAX 8192

struct cpu_mask {
    cpu_set_t sets[CPUS_MAX / CPU_SETSIZE];
};

/* The first number in one of a CPU's topology files. */
static int read_topology(int cpu, const char *name, int fallback)
{
    char path[128];
    char text[32];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/topology/%s", cpu, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return fallback;
    int number = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : fallback;
    fclose(file);
    return number;
}

static int compare_cpus(const void *left, const void *right)
{
    const struct cpu *a = left;
    const struct cpu *b = right;
    if (a->package != b->package)
        return a->package - b->package;
    return a->core != b->core ? a->core - b->core : a->id - b->id;
}

void cores_read(struct cores *cores)
{
    struct cpu_mask mask;
    *cores = (struct cores){0};
    if (sched_getaffinity(0, sizeof mask, mask.sets) < 0)
        return;
    cores->cpus = calloc((size_t)CPU_COUNT_S(sizeof mask, mask.sets), sizeof *cores->cpus);
    if (!cores->cpus)
        return;
    for (int id = 0; id < CPUS_MAX; id++)
        if (CPU_ISSET_S(id, sizeof mask, mask.sets))
            cores->cpus[cores->count++] = (struct cpu){
                .id = id,
                .package = read_topology(id, "physical_package_id", 0),
                .core = read_topology(id, "thread_siblings_list", id),
            };
    qsort(cores->cpus, (size_t)cores->count, sizeof *cores->cpus, compare_cpus);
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
        if (rank < tenants) {
            int from = rank * threads / tenants;
            return (struct core_share){first + from, (rank + 1) * threads / tenants - from};
        }
        rank -= tenants;
    }
}

struct core_share cores_share(const struct cores *cores, int rank, int ranks)
{
    if (ranks > cores->count)
        return (struct core_share){0, cores->count};
    int physical = cores_physical(cores);
    if (ranks > physical)
        return share_threads(cores, rank, ranks);
    int first = start_of_core(cores, rank * physical / ranks);
    return (struct core_share){first, start_of_core(cores, (rank + 1) * physical / ranks) - first};
}

bool cores_pin(const struct cores *cores, int rank, int ranks)
{
    struct core_share share = cores_share(cores, rank, ranks);
    if (share.count == cores->count)
        return true;
    struct cpu_mask mask = {0};
    for (int i = 0; i < share.count; i++)
        CPU_SET_S(cores->cpus[share.first + i].id, sizeof mask, mask.sets);
    return sched_setaffinity(0, sizeof mask, mask.sets) == 0;
}
