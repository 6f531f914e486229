#include "engine/control/interface.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "engine/core/error.h"
#include "engine/core/system.h"

/* These lead to the host's own containers and guests, and often have one address on all hosts. */
#define INWARD "docker,br-,virbr,lxcbr,lxdbr,podman,cni,flannel,veth,kube-,nodelocaldns"

/* The place of `name` in "prefix,prefix" or "=name,name", or -1. */
static int place_in(const char *list, const char *name)
{
    bool exact = *list == '=';
    list += exact;
    for (int place = 0; *(list += strspn(list, ", ")); place++) {
        size_t length = strcspn(list, ", ");
        if (strncmp(name, list, length) == 0 && (!exact || !name[length]))
            return place;
        list += length;
    }
    return -1;
}

/* A link-local address means nothing to a peer without the name of its own interface. */
static bool take_address(const struct ifaddrs *at, union gw_address *address)
{
    int family = at->ifa_addr ? at->ifa_addr->sa_family : AF_UNSPEC;
    if ((family != AF_INET && family != AF_INET6) || !(at->ifa_flags & IFF_RUNNING))
        return false;
    *address = (union gw_address){.storage = {.ss_family = (sa_family_t)family}};
    memcpy(address, at->ifa_addr, gw_address_length(address));
    return family == AF_INET || !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

/* Lower is better, and -1 is not allowed. */
static long penalty(const char *list, const struct ifaddrs *at, const union gw_address *address,
                    const union gw_address *routed)
{
    long place = 0;
    if (*list && *list != '^')
        place = place_in(list, at->ifa_name);
    else if ((at->ifa_flags & IFF_LOOPBACK) || (*list && place_in(list + 1, at->ifa_name) >= 0))
        place = -1;
    if (place < 0)
        return -1;
    bool off_route = !routed || !gw_address_same_host(address, routed);
    bool inward = place_in(INWARD, at->ifa_name) >= 0;
    bool other_family = address->any.sa_family != (routed ? routed->any.sa_family : AF_INET);
    return 8 * place + 4L * off_route + 2L * inward + other_family;
}

static int explain(const char *list, const struct ifaddrs *all)
{
    char names[200] = "";
    union gw_address address;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        size_t used = strlen(names);
        if (take_address(at, &address) && place_in(used ? names : "=", at->ifa_name) < 0)
            snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "=", at->ifa_name);
    }
    if (!*list)
        return gw_fail(-EADDRNOTAVAIL, "the job spans hosts, and no interface here is running with "
                                       "an address; bring one up, or set GW_ADDRESS");
    return gw_fail(-EADDRNOTAVAIL,
                   "GW_INTERFACE=%.100s leaves no interface that is running and has an address; "
                   "bring it up, or choose from: %s",
                   list, *names ? names + 1 : "(none)");
}

int gw_interface_choose(const char *list, const union gw_address *routed, union gw_address *chosen)
{
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return gw_fail_system(errno, "list the network interfaces");
    long best = -1;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        union gw_address address;
        long score = take_address(at, &address) ? penalty(list, at, &address, routed) : -1;
        if (score >= 0 && (best < 0 || score < best)) {
            best = score;
            *chosen = address;
        }
    }
    int error = best < 0 ? explain(list, all) : 0;
    freeifaddrs(all);
    return error;
}

union gw_address gw_interface_wildcard(int family)
{
    union gw_address wildcard = {.storage = {.ss_family = (sa_family_t)family}};
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return wildcard;
    union gw_address address;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next)
        if (take_address(at, &address) && address.any.sa_family == AF_INET6 &&
            !gw_address_is_loopback(&address))
            wildcard.any.sa_family = AF_INET6;
    freeifaddrs(all);
    return wildcard;
}
