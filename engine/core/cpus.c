#include "engine/core/cpus.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool gw_mask_get(struct gw_cpu_mask *mask)
{
    *mask = (struct gw_cpu_mask){0};
    return sched_getaffinity(0, sizeof *mask, mask->sets) == 0;
}

bool gw_mask_set(const struct gw_cpu_mask *mask)
{
    return sched_setaffinity(0, sizeof *mask, mask->sets) == 0;
}

/* Moves past the number and the blanks around it. -1 if there is none that a CPU can have. */
static long take_number(const char **text)
{
    *text += strspn(*text, " \t");
    if (**text < '0' || **text > '9')
        return -1;
    char *end;
    long number = strtol(*text, &end, 10);
    *text = end + strspn(end, " \t\r\n");
    return number < GW_CPUS_MAX ? number : -1;
}

bool gw_mask_parse(const char *text, struct gw_cpu_mask *mask)
{
    *mask = (struct gw_cpu_mask){0};
    for (;; text++) {
        long first = take_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = take_number(&text);
        }
        if (first < 0 || last < first)
            return false;
        for (long cpu = first; cpu <= last; cpu++)
            gw_mask_add(mask, (int)cpu);
        if (*text != ',')
            return *text == '\0';
    }
}

char *gw_read_line(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    int length = vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    FILE *file = length < PATH_MAX ? fopen(path, "re") : NULL;
    if (!file)
        return NULL;
    char *line = NULL;
    size_t capacity = 0;
    if (getline(&line, &capacity, file) < 0) {
        free(line);
        line = NULL;
    }
    fclose(file);
    return line;
}

/* The first number in one of a CPU's topology files. */
static int read_topology(const char *root, int cpu, const char *name, int fallback)
{
    char *line = gw_read_line("%s/sys/devices/system/cpu/cpu%d/topology/%s", root, cpu, name);
    const char *text = line;
    long number = line ? take_number(&text) : -1;
    free(line);
    return number < 0 ? fallback : (int)number;
}

static bool parse_and_free(char *line, struct gw_cpu_mask *mask)
{
    bool parsed = line && gw_mask_parse(line, mask);
    free(line);
    return parsed;
}

static void read_nodes(const char *root, struct gw_cpu *cpus, int count)
{
    struct gw_cpu_mask nodes, members;
    if (!parse_and_free(gw_read_line("%s/sys/devices/system/node/online", root), &nodes))
        return;
    for (int node = 0; node < GW_CPUS_MAX; node++) {
        if (!gw_mask_has(&nodes, node) ||
            !parse_and_free(gw_read_line("%s/sys/devices/system/node/node%d/cpulist", root, node),
                            &members))
            continue;
        for (int i = 0; i < count; i++)
            if (gw_mask_has(&members, cpus[i].id))
                cpus[i].node = node;
    }
}

static int compare_cpus(const void *left, const void *right)
{
    const struct gw_cpu *a = left, *b = right;
    if (a->node != b->node)
        return a->node - b->node;
    if (a->package != b->package)
        return a->package - b->package;
    return a->core != b->core ? a->core - b->core : a->id - b->id;
}

struct gw_cpu *gw_cpus_describe(const char *root, const struct gw_cpu_mask *mask)
{
    int count = gw_mask_count(mask);
    struct gw_cpu *cpus = calloc((size_t)count + 1, sizeof *cpus);
    if (!cpus)
        return NULL;
    for (int id = 0, i = 0; i < count; id++)
        if (gw_mask_has(mask, id))
            cpus[i++] = (struct gw_cpu){
                .id = id,
                .package = read_topology(root, id, "physical_package_id", 0),
                .core = read_topology(root, id, "thread_siblings_list", id),
            };
    read_nodes(root, cpus, count);
    qsort(cpus, (size_t)count, sizeof *cpus, compare_cpus);
    return cpus;
}
