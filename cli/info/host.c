#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "cli/cores.h"
#include "cli/info/facts.h"

#define THP_FOLDER "/sys/kernel/mm/transparent_hugepage/"

/* The rest of the first line that starts with `name`, less a colon and blanks; for free(). */
static char *read_field(const char *path, const char *name)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *line = NULL;
    char *value = NULL;
    size_t capacity = 0;
    while (!value && getline(&line, &capacity, file) > 0) {
        if (strncmp(line, name, strlen(name)) != 0)
            continue;
        const char *rest = line + strlen(name);
        rest += strspn(rest, ": \t");
        value = strndup(rest, strcspn(rest, "\n"));
    }
    free(line);
    fclose(file);
    return value;
}

static json_int_t meminfo_number(const char *name)
{
    char *value = read_field("/proc/meminfo", name);
    json_int_t number = value ? strtoll(value, NULL, 10) : 0;
    free(value);
    return number;
}

/* The word in brackets, in a file such as "always [madvise] never". */
static json_t *chosen_mode(const char *path)
{
    char *line = read_field(path, "");
    const char *bracket = line ? strchr(line, '[') : NULL;
    json_t *mode = bracket ? json_stringn(bracket + 1, strcspn(bracket + 1, "]")) : NULL;
    free(line);
    return mode ? mode : json_string("unavailable");
}

/* Those that matter to the kernels and the checksum, as x86 and ARM name them. */
static json_t *cpu_features(void)
{
    static const char *const relevant[] = {
        "sse4_2",   "pclmulqdq", "avx",      "avx2",        "f16c",  "fma",   "avx512f",
        "avx512bw", "avx512dq",  "avx512vl", "avx512_bf16", "asimd", "crc32", "sve",
    };
    json_t *features = json_array();
    char *flags = read_field("/proc/cpuinfo", "flags");
    if (!flags)
        flags = read_field("/proc/cpuinfo", "Features");
    char *rest = flags;
    for (const char *flag; (flag = strsep(&rest, " "));)
        for (size_t i = 0; i < sizeof relevant / sizeof relevant[0]; i++)
            if (strcmp(flag, relevant[i]) == 0)
                json_array_append_new(features, json_string(flag));
    free(flags);
    return features;
}

static json_t *describe_cpu(void)
{
    struct utsname system = {0};
    uname(&system);
    char *line = read_field("/proc/cpuinfo", "model name");
    json_t *model = json_string(line);
    free(line);
    return json_pack("{so ss so}", "model", model ? model : json_string("unknown"), "architecture",
                     system.machine, "features", cpu_features());
}

/* One array of CPU numbers for each physical core that this process may use. */
static json_t *describe_cores(void)
{
    struct cores cores;
    cores_read(&cores);
    json_t *all = json_array();
    json_t *threads = NULL;
    for (int i = 0; i < cores.count; i++) {
        if (i == 0 || cores.cpus[i].core != cores.cpus[i - 1].core) {
            threads = json_array();
            json_array_append_new(all, threads);
        }
        json_array_append_new(threads, json_integer(cores.cpus[i].id));
    }
    cores_free(&cores);
    return all;
}

static json_t *describe_huge_pages(void)
{
    return json_pack("{sI sI sI so so}", "page_bytes", meminfo_number("Hugepagesize") * 1024,
                     "reserved", meminfo_number("HugePages_Total"), "free",
                     meminfo_number("HugePages_Free"), "transparent",
                     chosen_mode(THP_FOLDER "enabled"), "transparent_shared",
                     chosen_mode(THP_FOLDER "shmem_enabled"));
}

/* Null is no limit. */
static json_t *memlock_limit(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur > INT64_MAX ? json_null() : json_integer((json_int_t)limit.rlim_cur);
}

void facts_add_host(json_t *facts)
{
    json_object_set_new(facts, "cpu", describe_cpu());
    json_object_set_new(facts, "cores", describe_cores());
    json_object_set_new(facts, "huge_pages", describe_huge_pages());
    json_object_set_new(facts, "memlock_bytes", memlock_limit());
}
