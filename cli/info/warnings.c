/* What lets a job start but costs speed, or will stop it later. Each comes with its remedy. */
#include <stdlib.h>
#include <string.h>

#include "cli/info/facts.h"

static void warn(json_t *facts, const char *topic, json_t *text)
{
    json_array_append_new(json_object_get(facts, "warnings"),
                          json_pack("{ss so}", "topic", topic, "text", text));
}

static bool has_routable_gid(const json_t *port)
{
    FACT_EACH (gid, json_object_get(port, "gids")) {
        const char *address = fact_text(gid, "address");
        if (strcmp(fact_text(gid, "type"), "RoCE v2") == 0 && strncmp(address, "fe80:", 5) != 0 &&
            strncmp(address, "169.254.", 8) != 0)
            return true;
    }
    return false;
}

/* A port that is down is left to the driver's verdict: most NICs have one without a cable. */
static void judge_port(json_t *facts, const char *device, const json_t *port)
{
    long long number = fact_integer(port, "port"), mtu = fact_integer(port, "mtu");
    if (strcmp(fact_text(port, "state"), "INIT") == 0)
        warn(facts, "subnet_manager",
             fact_from_format("%s port %lld has a link but no subnet manager; start opensm on one "
                              "host of the fabric",
                              device, number));
    if (strcmp(fact_text(port, "state"), "ACTIVE") != 0 ||
        strcmp(fact_text(port, "link_layer"), "Ethernet") != 0)
        return;
    const char *interface =
        fact_text(json_array_get(json_object_get(port, "gids"), 0), "interface");
    if (!has_routable_gid(port))
        warn(facts, "gid",
             fact_from_format("%s port %lld has no routable RoCE v2 GID; give %s an IP address",
                              device, number, *interface ? interface : "its interface"));
    if (mtu > 0 && mtu < 4096)
        warn(facts, "mtu",
             fact_from_format("%s port %lld has an RDMA MTU of %lld; for 4096, allow it on the "
                              "switches and run `ip link set %s mtu 4200` on every host",
                              device, number, mtu, interface));
}

static void judge_pcie(json_t *facts, const json_t *nic)
{
    const json_t *link = json_object_get(nic, "pcie");
    double speed = strtod(fact_text(link, "speed"), NULL);
    if (fact_integer(link, "width") < fact_integer(link, "max_width") ||
        (speed > 0 && speed < strtod(fact_text(link, "max_speed"), NULL)))
        warn(facts, "pcie",
             fact_from_format("%s runs at %s x%lld and could run at %s x%lld; if that limits its "
                              "rate, seat it again or move it to a faster slot",
                              fact_text(nic, "address"), fact_text(link, "speed"),
                              fact_integer(link, "width"), fact_text(link, "max_speed"),
                              fact_integer(link, "max_width")));
}

static bool has_free_huge_pages(const json_t *facts)
{
    FACT_EACH (node, json_object_get(facts, "numa_nodes"))
        FACT_EACH (size, json_object_get(node, "huge_pages"))
            if (fact_integer(size, "free") > 0)
                return true;
    return fact_integer(json_object_get(facts, "huge_pages"), "free") > 0;
}

static void judge_vfio(json_t *facts, const json_t *nic)
{
    const json_t *vfio = json_object_get(nic, "vfio");
    if (!json_is_true(json_object_get(vfio, "usable")))
        warn(facts, "vfio",
             fact_from_format("this user cannot open %s, which dpdk needs for %s; chown it, or "
                              "pass it into the container",
                              fact_text(vfio, "path"), fact_text(nic, "address")));
    if (!json_is_true(json_object_get(facts, "iommu")) && !has_free_huge_pages(facts))
        warn(facts, "huge_pages",
             fact_from_format("without an IOMMU, dpdk on %s needs huge pages and none are free; "
                              "run `sysctl vm.nr_hugepages=512`",
                              fact_text(nic, "address")));
}

static void judge_quota(json_t *facts)
{
    size_t cpus = 0;
    FACT_EACH (core, json_object_get(facts, "cores"))
        cpus += json_array_size(core);
    double quota = fact_number(facts, "cpu_quota");
    if (quota > 0 && quota < (double)cpus)
        warn(facts, "cpu_quota",
             fact_from_format("the cgroup allows the time of %g of the %zu CPUs, and stops all "
                              "threads when that is used up; for steady latency give the job whole "
                              "CPUs (a cpuset) instead",
                              quota, cpus));
}

void facts_add_warnings(json_t *facts)
{
    json_object_set_new(facts, "warnings", json_array());
    bool pins_memory = false;
    FACT_EACH (device, json_object_get(facts, "rdma_devices")) {
        pins_memory = true;
        FACT_EACH (port, json_object_get(device, "ports"))
            judge_port(facts, fact_text(device, "name"), port);
    }
    FACT_EACH (nic, json_object_get(facts, "pci_nics")) {
        judge_pcie(facts, nic);
        if (fact_is_known(nic, "vfio")) {
            pins_memory = true;
            judge_vfio(facts, nic);
        }
    }
    if (pins_memory && fact_is_known(facts, "memlock_bytes"))
        warn(facts, "memlock",
             fact_from_format("without CAP_IPC_LOCK, verbs and vfio can pin only %lld KiB; raise "
                              "that with `ulimit -l unlimited` (memlock in limits.conf, "
                              "LimitMEMLOCK for slurmd, --ulimit memlock=-1 for Docker)",
                              fact_integer(facts, "memlock_bytes") / 1024));
    judge_quota(facts);
}
