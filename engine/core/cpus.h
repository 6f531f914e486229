/* The CPUs of this host. The command links a copy of this, so it needs nothing else of the core. */
#ifndef GW_ENGINE_CORE_CPUS_H
#define GW_ENGINE_CORE_CPUS_H

#include <sched.h>
#include <stdbool.h>

enum {
    GW_CPUS_MAX = 8192 /* the most that Linux supports; a plain cpu_set_t holds only 1024 */
};

struct gw_cpu_mask {
    cpu_set_t sets[GW_CPUS_MAX / CPU_SETSIZE];
};

struct gw_cpu {
    int id;
    int node;
    int package;
    int core; /* the lowest id among the hardware threads of its physical core */
};

static inline void gw_mask_add(struct gw_cpu_mask *mask, int cpu)
{
    CPU_SET_S(cpu, sizeof *mask, mask->sets);
}

static inline bool gw_mask_has(const struct gw_cpu_mask *mask, int cpu)
{
    return CPU_ISSET_S(cpu, sizeof *mask, mask->sets);
}

static inline int gw_mask_count(const struct gw_cpu_mask *mask)
{
    return CPU_COUNT_S(sizeof *mask, mask->sets);
}

/* The calling thread's affinity. False with errno set on failure. */
bool gw_mask_get(struct gw_cpu_mask *mask);
bool gw_mask_set(const struct gw_cpu_mask *mask);

/* A list as the kernel and taskset write it, such as "0-3,8". False if it is malformed. */
bool gw_mask_parse(const char *text, struct gw_cpu_mask *mask);

/*
 * The CPUs of `mask`, ordered by node, package, core and id, for the caller to free; NULL when
 * memory has run out. `root` stands before "/sys". What cannot be read counts as one node of
 * single-threaded cores.
 */
struct gw_cpu *gw_cpus_describe(const char *root, const struct gw_cpu_mask *mask);

/* The first line of a file, for the caller to free; or NULL. */
char *gw_read_line(const char *path_format, ...) __attribute__((format(printf, 1, 2)));

#endif
