/* From sysfs, so that devices show even where libibverbs is missing or may not open them. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "cli/info/facts.h"
#include "cli/info/hardware.h"

enum {
    ROCE_HEADER_BYTES = 96, /* what the kernel leaves room for in an interface's MTU */
    RDMA_MTU_MIN = 256,
    RDMA_MTU_MAX = 4096,
    PKEY_NUMBER = 0x7fff,
};

/* "ACTIVE" from "4: ACTIVE". */
static json_t *named_state(const struct sysfs_folder *folder, const char *name)
{
    json_t *line = sysfs_text(folder, name);
    const char *colon = json_is_string(line) ? strstr(json_string_value(line), ": ") : NULL;
    json_t *state = fact_from_text(colon ? colon + 2 : NULL);
    json_decref(line);
    return state;
}

static json_t *gid_attribute(const struct sysfs_folder *port, const char *kind, const char *index)
{
    struct sysfs_folder folder = sysfs_in(port, kind);
    return sysfs_text(&folder, index);
}

/* The kernel has one word for both: "IB/RoCE v1". */
static json_t *gid_type(const struct sysfs_folder *port, const char *index, bool is_roce)
{
    if (!is_roce)
        return json_string("InfiniBand");
    json_t *type = gid_attribute(port, "gid_attrs/types", index);
    if (json_is_string(type) && strstr(json_string_value(type), "v1"))
        json_string_set(type, "RoCE v1");
    return type;
}

/* NULL for an empty entry: all zeros, or on InfiniBand a subnet prefix without a GUID. */
static json_t *describe_gid(const struct sysfs_folder *port, const char *index, bool is_roce)
{
    json_t *line = gid_attribute(port, "gids", index);
    struct in6_addr gid;
    bool readable = json_is_string(line) && inet_pton(AF_INET6, json_string_value(line), &gid) == 1;
    json_decref(line);
    if (!readable || (gid.s6_addr32[2] == 0 && gid.s6_addr32[3] == 0 &&
                      (!is_roce || IN6_IS_ADDR_UNSPECIFIED(&gid))))
        return NULL;
    char text[INET6_ADDRSTRLEN] = "";
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&gid);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, gid.s6_addr + (is_ipv4 ? 12 : 0), text, sizeof text);
    return json_pack("{sI ss so so}", "index", strtoll(index, NULL, 10), "address", text, "type",
                     gid_type(port, index, is_roce), "interface",
                     gid_attribute(port, "gid_attrs/ndevs", index));
}

static json_t *describe_gids(const struct sysfs_folder *port, bool is_roce)
{
    json_t *gids = json_array();
    json_t *indices = sysfs_list(port, "gids");
    FACT_EACH (index, indices) {
        json_t *gid = describe_gid(port, json_string_value(index), is_roce);
        if (gid)
            json_array_append_new(gids, gid);
    }
    json_decref(indices);
    return gids;
}

static json_t *describe_pkeys(const struct sysfs_folder *port)
{
    json_t *pkeys = json_array();
    struct sysfs_folder folder = sysfs_in(port, "pkeys");
    json_t *indices = sysfs_list(&folder, ".");
    FACT_EACH (index, indices) {
        json_t *key = sysfs_number(&folder, json_string_value(index));
        if (json_integer_value(key) & PKEY_NUMBER)
            json_array_append_new(pkeys, json_pack("{sI sO}", "index",
                                                   strtoll(json_string_value(index), NULL, 10),
                                                   "key", key));
        json_decref(key);
    }
    json_decref(indices);
    return pkeys;
}

/* sysfs has no active MTU. On RoCE it follows from that of the port's own interface. */
static json_t *roce_mtu(const json_t *gids)
{
    const char *interface = fact_text(json_array_get(gids, 0), "interface");
    struct sysfs_folder folder = sysfs_at("/sys/class/net/%s", interface);
    json_t *outer = sysfs_number(&folder, "mtu");
    json_int_t room = json_integer_value(outer) - ROCE_HEADER_BYTES;
    json_decref(outer);
    for (json_int_t mtu = RDMA_MTU_MAX; mtu >= RDMA_MTU_MIN; mtu /= 2)
        if (mtu <= room)
            return json_integer(mtu);
    return json_null();
}

static json_t *describe_port(const struct sysfs_folder *ports, const char *number)
{
    struct sysfs_folder folder = sysfs_in(ports, number);
    json_t *port = json_pack(
        "{sI so so so so}", "port", strtoll(number, NULL, 10), "state",
        named_state(&folder, "state"), "physical_state", named_state(&folder, "phys_state"),
        "link_layer", sysfs_text(&folder, "link_layer"), "rate", sysfs_text(&folder, "rate"));
    bool is_roce = strcmp(fact_text(port, "link_layer"), "Ethernet") == 0;
    json_t *gids = describe_gids(&folder, is_roce);
    json_object_set_new(port, "mtu", is_roce ? roce_mtu(gids) : json_null());
    json_object_set_new(port, "gids", gids);
    if (!is_roce) {
        json_object_set_new(port, "lid", sysfs_number(&folder, "lid"));
        json_object_set_new(port, "sm_lid", sysfs_number(&folder, "sm_lid"));
        json_object_set_new(port, "pkeys", describe_pkeys(&folder));
    }
    return port;
}

static json_t *describe_device(const struct sysfs_folder *class, const char *name)
{
    struct sysfs_folder folder = sysfs_in(class, name), all = sysfs_in(&folder, "ports");
    json_t *device = json_pack("{ss so}", "name", name, "firmware", sysfs_text(&folder, "fw_ver"));
    hardware_describe(device, &folder);
    json_t *ports = json_array();
    json_t *numbers = sysfs_list(&all, ".");
    FACT_EACH (number, numbers)
        json_array_append_new(ports, describe_port(&all, json_string_value(number)));
    json_decref(numbers);
    json_object_set_new(device, "ports", ports);
    return device;
}

void facts_add_rdma(json_t *facts)
{
    json_t *devices = json_array();
    struct sysfs_folder class = sysfs_at("/sys/class/infiniband");
    json_t *names = sysfs_list(&class, ".");
    FACT_EACH (name, names)
        json_array_append_new(devices, describe_device(&class, json_string_value(name)));
    json_decref(names);
    json_object_set_new(facts, "rdma_devices", devices);
}
