#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include "bench/host/sysfs.h"
#include "cli/cores.h"
#include "cli/info/facts.h"
#include "engine/core/quota.h"

/* Those that matter to the kernels and the checksum, as x86 and ARM name them. */
static json_t *cpu_features(const struct sysfs_folder *proc)
{
    static const char *const relevant[] = {
        "sse4_2",   "pclmulqdq", "avx",      "avx2",        "f16c",  "fma",   "avx512f",
        "avx512bw", "avx512dq",  "avx512vl", "avx512_bf16", "asimd", "crc32", "sve",
    };
    json_t *features = json_array();
    json_t *line = sysfs_field(proc, "cpuinfo", "flags");
    if (json_is_null(line))
        line = sysfs_field(proc, "cpuinfo", "Features");
    char *flags = json_is_string(line) ? strdup(json_string_value(line)) : NULL;
    char *rest = flags;
    for (const char *flag; (flag = strsep(&rest, " "));)
        for (size_t i = 0; i < sizeof relevant / sizeof relevant[0]; i++)
            if (strcmp(flag, relevant[i]) == 0)
                json_array_append_new(features, json_string(flag));
    free(flags);
    json_decref(line);
    return features;
}

static json_t *describe_cpu(const struct sysfs_folder *proc)
{
    struct utsname system = {0};
    uname(&system);
    json_t *model = sysfs_field(proc, "cpuinfo", "model name");
    return json_pack("{so ss so}", "model", json_is_null(model) ? json_string("unknown") : model,
                     "architecture", system.machine, "features", cpu_features(proc));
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

static json_t *cpu_quota(void)
{
    double cpus = gw_quota_read(sysfs_at("%s", "").path).cpus;
    return isfinite(cpus) ? json_real(cpus) : json_null();
}

/* Null is no limit. */
static json_t *soft_limit(int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    return limit.rlim_cur > INT64_MAX ? json_null() : json_integer((json_int_t)limit.rlim_cur);
}

void facts_add_host(json_t *facts)
{
    struct sysfs_folder proc = sysfs_at("/proc");
    json_object_set_new(facts, "host",
                        json_pack("{so so}", "name", sysfs_text(&proc, "sys/kernel/hostname"),
                                  "kernel", sysfs_text(&proc, "sys/kernel/osrelease")));
    json_object_set_new(facts, "cpu", describe_cpu(&proc));
    json_object_set_new(facts, "cores", describe_cores());
    json_object_set_new(facts, "affinity", sysfs_field(&proc, "self/status", "Cpus_allowed_list"));
    json_object_set_new(facts, "cpu_quota", cpu_quota());
    json_object_set_new(facts, "memlock_bytes", soft_limit(RLIMIT_MEMLOCK));
    json_object_set_new(facts, "open_files", soft_limit(RLIMIT_NOFILE));
}
