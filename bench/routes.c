#include "bench/routes.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static bool is_listed(const char *list, const char *name)
{
    for (const char *at = list; *at; at += *at == '+') {
        size_t length = strcspn(at, "+");
        if (length == strlen(name) && memcmp(at, name, length) == 0)
            return true;
        at += length;
    }
    return false;
}

/* An interface's name may be any bytes. */
static void add(char *list, size_t capacity, const char *name)
{
    char plain[64];
    snprintf(plain, sizeof plain, "%s", name);
    for (unsigned char *c = (unsigned char *)plain; *c; c++)
        if (*c < ' ' || *c > '~' || *c == '+')
            *c = '?';
    size_t used = strlen(list);
    if (!is_listed(list, plain) && used + 1 + strlen(plain) < capacity)
        snprintf(list + used, capacity - used, "%s%s", used ? "+" : "", plain);
}

struct bench_routes bench_routes_of(const gw_comm *comm)
{
    struct bench_routes routes = {"", ""};
    for (int peer = 0; peer < gw_size(comm); peer++) {
        const char *name = peer == gw_rank(comm) ? NULL : gw_peer_driver(comm, peer);
        if (!name)
            continue;
        add(routes.drivers, sizeof routes.drivers, name);
        for (int lane = 0; (name = gw_peer_device(comm, peer, lane)); lane++)
            add(routes.devices, sizeof routes.devices, name);
    }
    return routes.drivers[0] ? routes : (struct bench_routes){"none", "none"};
}
