#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "cli/info/facts.h"
#include "cli/info/hardware.h"

enum {
    PCI_CLASS_NETWORK = 0x02,      /* the first byte of three */
    PCI_CLASS_INFINIBAND = 0x0c06, /* the first two */
};

static const unsigned char *address_bytes(const struct sockaddr *address, int family)
{
    if (family == AF_INET)
        return (const unsigned char *)&((const struct sockaddr_in *)address)->sin_addr;
    return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

static json_t *address_with_prefix(const struct ifaddrs *entry)
{
    int family = entry->ifa_addr->sa_family;
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(family, address_bytes(entry->ifa_addr, family), text, sizeof text);
    int prefix = 0;
    for (int i = 0; entry->ifa_netmask && i < (family == AF_INET ? 4 : 16); i++)
        prefix += __builtin_popcount(address_bytes(entry->ifa_netmask, family)[i]);
    return fact_from_format("%s/%d", text, prefix);
}

static json_t *addresses_of(const struct ifaddrs *all, const char *name)
{
    json_t *addresses = json_array();
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        /* An address can have a label such as "eth0:1". */
        bool is_ours = strcspn(at->ifa_name, ":") == strlen(name) &&
                       strncmp(at->ifa_name, name, strlen(name)) == 0;
        if (is_ours && at->ifa_addr &&
            (at->ifa_addr->sa_family == AF_INET || at->ifa_addr->sa_family == AF_INET6))
            json_array_append_new(addresses, address_with_prefix(at));
    }
    return addresses;
}

/* The kernel's operstate calls both a missing cable and `ip link set down` "down". */
static const char *state_of(const struct sysfs_folder *folder)
{
    json_t *flags = sysfs_number(folder, "flags"), *carrier = sysfs_number(folder, "carrier");
    const char *state = !(json_integer_value(flags) & IFF_UP) ? "down"
                        : json_integer_value(carrier)         ? "up"
                                                              : "no carrier";
    json_decref(flags);
    json_decref(carrier);
    return state;
}

static json_t *describe_interfaces(void)
{
    struct ifaddrs *addresses = NULL;
    if (sysfs_is_live() && getifaddrs(&addresses) != 0)
        addresses = NULL;
    json_t *interfaces = json_array();
    struct sysfs_folder class = sysfs_at("/sys/class/net");
    json_t *names = sysfs_list(&class, ".");
    FACT_EACH (name, names) {
        struct sysfs_folder folder = sysfs_in(&class, json_string_value(name));
        json_t *mtu = sysfs_number(&folder, "mtu");
        if (json_is_null(mtu)) /* a file such as bonding_masters */
            continue;
        json_t *interface = json_pack(
            "{sO ss so so so so}", "name", name, "state", state_of(&folder), "mtu", mtu,
            "speed_mbps", sysfs_number(&folder, "speed"), "mac", sysfs_text(&folder, "address"),
            "addresses", addresses_of(addresses, json_string_value(name)));
        hardware_describe(interface, &folder);
        json_array_append_new(interfaces, interface);
    }
    json_decref(names);
    if (addresses)
        freeifaddrs(addresses);
    return interfaces;
}

static bool is_nic(const struct sysfs_folder *function)
{
    json_t *value = sysfs_number(function, "class");
    json_int_t class = json_integer_value(value);
    json_decref(value);
    return class >> 16 == PCI_CLASS_NETWORK || class >> 8 == PCI_CLASS_INFINIBAND;
}

static json_t *pci_id(const struct sysfs_folder *function)
{
    json_t *vendor = sysfs_number(function, "vendor"), *device = sysfs_number(function, "device");
    json_t *id = fact_from_format("%04llx:%04llx", (unsigned long long)json_integer_value(vendor),
                                  (unsigned long long)json_integer_value(device));
    json_decref(vendor);
    json_decref(device);
    return id;
}

/* A virtual function has no link of its own, and shows a width of 0. */
static json_t *describe_pcie(const struct sysfs_folder *function)
{
    json_t *link = json_pack("{so so so so}", "speed", sysfs_text(function, "current_link_speed"),
                             "width", sysfs_number(function, "current_link_width"), "max_speed",
                             sysfs_text(function, "max_link_speed"), "max_width",
                             sysfs_number(function, "max_link_width"));
    if (fact_integer(link, "width") > 0 && fact_integer(link, "width") <= 32)
        return link;
    json_decref(link);
    return json_null();
}

static void add_vfio(json_t *nic)
{
    if (strcmp(fact_text(nic, "driver"), "vfio-pci") != 0)
        return;
    const char *group = fact_text(nic, "iommu_group");
    bool unsafe = access(sysfs_at("/dev/vfio/noiommu-%s", group).path, F_OK) == 0;
    json_t *path = fact_from_format("/dev/vfio/%s%s", unsafe ? "noiommu-" : "", group);
    bool usable = *group && access(sysfs_at("%s", json_string_value(path)).path, R_OK | W_OK) == 0;
    json_object_set_new(nic, "vfio", json_pack("{so sb}", "path", path, "usable", usable));
}

static json_t *describe_pci_nics(void)
{
    json_t *nics = json_array();
    struct sysfs_folder bus = sysfs_at("/sys/bus/pci/devices");
    json_t *addresses = sysfs_list(&bus, ".");
    FACT_EACH (address, addresses) {
        struct sysfs_folder function = sysfs_in(&bus, json_string_value(address));
        if (!is_nic(&function))
            continue;
        json_t *nic = json_pack("{sO so so so so so so}", "address", address, "id",
                                pci_id(&function), "driver", sysfs_link(&function, "driver"),
                                "numa_node", sysfs_number(&function, "numa_node"), "iommu_group",
                                sysfs_link(&function, "iommu_group"), "physical_function",
                                sysfs_link(&function, "physfn"), "pcie", describe_pcie(&function));
        add_vfio(nic);
        json_array_append_new(nics, nic);
    }
    json_decref(addresses);
    return nics;
}

/* vfio's unsafe mode makes groups without an IOMMU, so groups prove nothing. */
static bool has_iommu(void)
{
    struct sysfs_folder class = sysfs_at("/sys/class/iommu");
    json_t *units = sysfs_list(&class, ".");
    bool found = json_array_size(units) > 0;
    json_decref(units);
    return found;
}

void facts_add_network(json_t *facts)
{
    json_object_set_new(facts, "interfaces", describe_interfaces());
    json_object_set_new(facts, "pci_nics", describe_pci_nics());
    json_object_set_new(facts, "iommu", json_boolean(has_iommu()));
}
