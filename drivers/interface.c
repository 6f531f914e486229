#include "drivers/interface.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <string.h>

/* An IPv4 address reads the same whether or not it is mapped into IPv6. */
static struct gw_device_name text_of(const struct sockaddr *address)
{
    struct gw_device_name name = {""};
    if (address->sa_family == AF_INET) {
        inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, name.text,
                  sizeof name.text);
    } else if (address->sa_family == AF_INET6) {
        const struct in6_addr *ip = &((const struct sockaddr_in6 *)address)->sin6_addr;
        bool mapped = IN6_IS_ADDR_V4MAPPED(ip);
        inet_ntop(mapped ? AF_INET : AF_INET6, ip->s6_addr + (mapped ? 12 : 0), name.text,
                  sizeof name.text);
    }
    return name;
}

struct gw_device_name gw_interface_with(const struct sockaddr *address)
{
    struct gw_device_name name = text_of(address);
    struct ifaddrs *all;
    if (!name.text[0] || getifaddrs(&all) != 0)
        return name;
    const struct ifaddrs *at = all;
    while (at && !(at->ifa_addr && strcmp(text_of(at->ifa_addr).text, name.text) == 0))
        at = at->ifa_next;
    if (at)
        snprintf(name.text, sizeof name.text, "%s", at->ifa_name);
    freeifaddrs(all);
    return name;
}
