#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "bench/host/sysfs.h"
#include "cli/info/facts.h"

/* Far above any memory, and low enough that scaling it cannot overflow. */
#define AMOUNT_MAX (1LL << 48)

static json_int_t meminfo(const struct sysfs_folder *folder, const char *field)
{
    json_t *value = sysfs_field_number(folder, "meminfo", field);
    json_int_t number = json_integer_value(value);
    json_decref(value);
    return number < AMOUNT_MAX ? number : 0;
}

/* The number that follows `prefix` in a name such as "node1", or -1. */
static json_int_t number_in_name(const json_t *name, const char *prefix)
{
    const char *text = json_string_value(name);
    size_t length = strlen(prefix);
    if (strncmp(text, prefix, length) != 0 || !isdigit((unsigned char)text[length]))
        return -1;
    json_int_t number = strtoll(text + length, NULL, 10);
    return number < AMOUNT_MAX ? number : -1;
}

/* The word in brackets, in a file such as "always [madvise] never". */
static json_t *transparent_mode(const char *name)
{
    struct sysfs_folder folder = sysfs_at("/sys/kernel/mm/transparent_hugepage");
    json_t *line = sysfs_text(&folder, name);
    const char *bracket = json_is_string(line) ? strchr(json_string_value(line), '[') : NULL;
    json_t *mode = bracket ? json_stringn(bracket + 1, strcspn(bracket + 1, "]")) : NULL;
    json_decref(line);
    return mode ? mode : json_string("unavailable");
}

static json_t *describe_huge_pages(void)
{
    struct sysfs_folder proc = sysfs_at("/proc");
    return json_pack("{sI sI sI so so}", "page_bytes", meminfo(&proc, "Hugepagesize") * 1024,
                     "reserved", meminfo(&proc, "HugePages_Total"), "free",
                     meminfo(&proc, "HugePages_Free"), "transparent", transparent_mode("enabled"),
                     "transparent_shared", transparent_mode("shmem_enabled"));
}

static json_t *huge_pages_of(const struct sysfs_folder *node)
{
    json_t *sizes = json_array();
    struct sysfs_folder all = sysfs_in(node, "hugepages");
    json_t *names = sysfs_list(&all, ".");
    FACT_EACH (name, names) {
        struct sysfs_folder folder = sysfs_in(&all, json_string_value(name));
        json_int_t kib = number_in_name(name, "hugepages-");
        if (kib > 0)
            json_array_append_new(sizes,
                                  json_pack("{sI so so}", "page_bytes", kib * 1024, "reserved",
                                            sysfs_number(&folder, "nr_hugepages"), "free",
                                            sysfs_number(&folder, "free_hugepages")));
    }
    json_decref(names);
    return sizes;
}

static json_t *describe_node(json_int_t number)
{
    struct sysfs_folder folder = sysfs_at("/sys/devices/system/node/node%lld", number);
    char field[48];
    snprintf(field, sizeof field, "Node %lld MemTotal", number);
    return json_pack("{sI so sI so}", "node", number, "cpus", sysfs_text(&folder, "cpulist"),
                     "memory_bytes", meminfo(&folder, field) * 1024, "huge_pages",
                     huge_pages_of(&folder));
}

void facts_add_memory(json_t *facts)
{
    json_t *nodes = json_array();
    struct sysfs_folder folder = sysfs_at("/sys/devices/system/node");
    json_t *names = sysfs_list(&folder, ".");
    FACT_EACH (name, names)
        if (number_in_name(name, "node") >= 0)
            json_array_append_new(nodes, describe_node(number_in_name(name, "node")));
    json_decref(names);
    json_object_set_new(facts, "huge_pages", describe_huge_pages());
    json_object_set_new(facts, "numa_nodes", nodes);
}
