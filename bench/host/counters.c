#include "bench/host/counters.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench/host/facts.h"
#include "bench/host/sysfs.h"

enum {
    /* The kernel writes as many as the driver has by then, whatever it said a moment before. */
    SPARE_STATISTICS = 4096
};

/* Vendors name their counters freely, but these words recur. */
static bool means_trouble(const char *name)
{
    static const char *const words[] = {
        "err",     "drop",      "discard", "missed",     "crc",       "collision", "exceeded",
        "out_of_", "no_buf",    "timeout", "retrans",    "retry",     "_nak",      "duplicate",
        "pause",   "xmit_wait", "cnp",     "ecn_marked", "link_down", "xoff",
    };
    if (strcasestr(name, "interrupt"))
        return false;
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

static json_t *counters_of(json_t *all, const char *device)
{
    if (!json_object_get(all, device))
        json_object_set_new(all, device, json_object());
    return json_object_get(all, device);
}

static void add_files(json_t *counters, const struct sysfs_folder *parent, const char *name)
{
    struct sysfs_folder folder = sysfs_in(parent, name);
    json_t *files = sysfs_list(parent, name);
    FACT_EACH (file, files) {
        const char *counter = json_string_value(file);
        if (means_trouble(counter))
            json_object_set_new(counters, counter, sysfs_number(&folder, counter));
    }
    json_decref(files);
}

static bool ask_ethtool(int fd, const char *interface, void *question)
{
    struct ifreq request = {.ifr_data = question};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", interface);
    return ioctl(fd, SIOCETHTOOL, &request) == 0;
}

/* What `ethtool -S` shows: only here do pause frames and a cloud's rate limits appear. */
static void add_driver_statistics(json_t *counters, int fd, const char *interface)
{
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    if (!ask_ethtool(fd, interface, &driver) || driver.n_stats == 0)
        return;
    size_t room = 2 * (size_t)driver.n_stats + SPARE_STATISTICS;
    struct ethtool_gstrings *names = calloc(1, sizeof *names + room * ETH_GSTRING_LEN);
    struct ethtool_stats *values = calloc(1, sizeof *values + room * sizeof values->data[0]);
    if (names && values) {
        names->cmd = ETHTOOL_GSTRINGS;
        names->string_set = ETH_SS_STATS;
        values->cmd = ETHTOOL_GSTATS;
        bool answered = ask_ethtool(fd, interface, names) && ask_ethtool(fd, interface, values) &&
                        names->len == values->n_stats;
        for (size_t i = 0; answered && i < names->len; i++) {
            char name[ETH_GSTRING_LEN + 1] = "";
            memcpy(name, names->data + i * ETH_GSTRING_LEN, ETH_GSTRING_LEN);
            if (means_trouble(name) && !json_object_get(counters, name))
                json_object_set_new(counters, name, json_integer((json_int_t)values->data[i]));
        }
    }
    free(names);
    free(values);
}

static void add_interfaces(json_t *all)
{
    struct sysfs_folder class = sysfs_at("/sys/class/net");
    json_t *interfaces = sysfs_list(&class, ".");
    int fd = sysfs_is_live() ? socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;
    FACT_EACH (interface, interfaces) {
        const char *name = json_string_value(interface);
        struct sysfs_folder folder = sysfs_in(&class, name);
        add_files(counters_of(all, name), &folder, "statistics");
        if (fd >= 0)
            add_driver_statistics(counters_of(all, name), fd, name);
    }
    if (fd >= 0)
        close(fd);
    json_decref(interfaces);
}

static void add_rdma_device(json_t *all, const char *device)
{
    struct sysfs_folder folder = sysfs_at("/sys/class/infiniband/%s/ports", device);
    json_t *ports = sysfs_list(&folder, ".");
    FACT_EACH (port, ports) {
        char name[2 * NAME_MAX];
        snprintf(name, sizeof name, "%s:%s", device, json_string_value(port));
        struct sysfs_folder inner = sysfs_in(&folder, json_string_value(port));
        add_files(counters_of(all, name), &inner, "counters");
        add_files(counters_of(all, name), &inner, "hw_counters");
    }
    json_decref(ports);
}

/* Each protocol has a line of names and then a line of values, both starting with "Name:". */
static void add_protocol(json_t *all, char *names, char *values)
{
    char device[64];
    snprintf(device, sizeof device, "kernel %s", strsep(&names, ":"));
    strsep(&values, ":");
    if (strcmp(device, "kernel Tcp") != 0 && strcmp(device, "kernel Udp") != 0)
        return;
    while (names && values) {
        const char *name = strsep(&names, " \n");
        const char *value = strsep(&values, " \n");
        if (means_trouble(name))
            json_object_set_new(counters_of(all, device), name,
                                json_integer(strtoll(value, NULL, 10)));
    }
}

static void add_kernel(json_t *all)
{
    struct sysfs_folder folder = sysfs_at("/proc/net");
    FILE *file = sysfs_open(&folder, "snmp");
    if (!file)
        return;
    char *names = NULL, *values = NULL;
    size_t names_capacity = 0, values_capacity = 0;
    while (getline(&names, &names_capacity, file) > 0 &&
           getline(&values, &values_capacity, file) > 0)
        add_protocol(all, names, values);
    free(names);
    free(values);
    fclose(file);
}

json_t *counters_read(void)
{
    json_t *all = json_object();
    add_interfaces(all);
    struct sysfs_folder class = sysfs_at("/sys/class/infiniband");
    json_t *devices = sysfs_list(&class, ".");
    FACT_EACH (device, devices)
        add_rdma_device(all, json_string_value(device));
    json_decref(devices);
    add_kernel(all);
    return all;
}

json_t *counters_risen(json_t *before, json_t *after)
{
    json_t *risen = json_array();
    const char *device, *name;
    json_t *counters, *value;
    json_object_foreach (after, device, counters) {
        const json_t *earlier = json_object_get(before, device);
        json_object_foreach (counters, name, value) {
            json_int_t from = fact_integer(earlier, name), to = json_integer_value(value);
            if (fact_is_known(earlier, name) && from >= 0 && to > from)
                json_array_append_new(risen, json_pack("{ss ss sI}", "device", device, "counter",
                                                       name, "rise", to - from));
        }
    }
    return risen;
}
