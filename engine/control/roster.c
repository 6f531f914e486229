/* This process's place among the machines of GW_MEMBERS. */
#include "engine/control/roster.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "engine/control/address.h"
#include "engine/core/config.h"
#include "engine/core/error.h"
#include "engine/core/interrupt.h"
#include "engine/core/system.h"

static bool has(const gw_config *settings, const char *name)
{
    return *gw_config_text(settings, name);
}

static int set_number(gw_config *settings, const char *name, uint32_t number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    return gw_config_set(settings, name, text);
}

/* Afterwards every machine has its number of ranks. */
static int settle_size(gw_config *settings, struct gw_roster *roster)
{
    uint32_t listed = 0;
    for (uint32_t i = 0; i < roster->count; i++)
        listed += roster->machines[i].ranks;
    uint32_t size = listed ? listed : roster->count;
    if (has(settings, "GW_SIZE"))
        size = (uint32_t)gw_config_number(settings, "GW_SIZE");
    if (listed && size != listed)
        return gw_fail(-EINVAL, "GW_MEMBERS lists %u ranks, but GW_SIZE is %u; make them agree",
                       listed, size);
    uint32_t each = size / (uint32_t)gw_max(roster->count, 1);
    if (!listed && size != each * roster->count)
        return gw_fail(-EINVAL,
                       "GW_MEMBERS lists %u machines, but GW_SIZE is %u; start equally many ranks "
                       "on each",
                       roster->count, size);
    for (uint32_t i = 0; !listed && i < roster->count; i++)
        roster->machines[i].ranks = each;
    return set_number(settings, "GW_SIZE", size);
}

/* How many ranks this host has. `unknown` receives a machine whose name was not found, if any. */
static uint32_t count_ranks_here(const struct gw_roster *roster, uint32_t *rank,
                                 const char **unknown)
{
    uint32_t here = 0, first = 0;
    *unknown = NULL;
    for (uint32_t i = 0; i < roster->count; first += roster->machines[i++].ranks) {
        union gw_address address;
        if (gw_address_look_up(roster->machines[i].host, &address)) {
            *unknown = roster->machines[i].host;
        } else if (gw_address_is_local(&address)) {
            here += roster->machines[i].ranks;
            *rank = first;
        }
    }
    return here;
}

static int find_rank(gw_config *settings, const struct gw_roster *roster, uint64_t deadline)
{
    uint32_t here, rank = 0;
    const char *unknown;
    while ((here = count_ranks_here(roster, &rank, &unknown)) == 0 && unknown &&
           gw_may_wait_until(deadline))
        gw_pause_until(gw_min(deadline, gw_now() + GW_RESOLVE_INTERVAL));
    if (here == 1)
        return set_number(settings, "GW_RANK", rank);
    if (here > 1)
        return gw_fail(-EINVAL, "GW_MEMBERS puts %u ranks on this host; give each its GW_RANK",
                       here);
    if (unknown)
        return gw_fail(-ETIMEDOUT,
                       "this host is not in GW_MEMBERS, unless it is \"%.100s\", which was not "
                       "found%s; check the names, or use addresses",
                       unknown, gw_how_long(deadline));
    return gw_fail(-EADDRNOTAVAIL,
                   "this host is not in GW_MEMBERS; list an address that `ip address` shows here");
}

static int settle_address(gw_config *settings, const struct gw_roster *roster, uint64_t deadline)
{
    uint32_t rank = (uint32_t)gw_config_number(settings, "GW_RANK"), id = 0;
    for (uint32_t before = 0; id < roster->count; id++)
        if (rank < (before += roster->machines[id].ranks))
            break;
    if (id == roster->count)
        return 0; /* gw_open() refuses such a rank next */
    const char *host = roster->machines[id].host;
    union gw_address address;
    int error = gw_address_resolve(host, deadline, "GW_MEMBERS", &address);
    if (error || gw_address_is_loopback(&address))
        return error;
    if (!gw_address_is_local(&address))
        return gw_fail(-EADDRNOTAVAIL,
                       "GW_MEMBERS puts rank %u on %.100s, which is not an address of this host; "
                       "start it there, or correct the file",
                       rank, host);
    char text[GW_ADDRESS_TEXT_MAX];
    return gw_config_set(settings, "GW_ADDRESS", gw_address_host_text(&address, text));
}

static int settle_rendezvous(gw_config *settings, const struct gw_roster *roster)
{
    struct gw_port_range ports = {roster->machines[0].port, 0};
    if (!ports.low && (has(settings, "GW_JOB") || has(settings, "GW_PORT_RANGE")))
        ports = gw_job_ports(gw_config_text(settings, "GW_JOB"),
                             gw_config_text(settings, "GW_PORT_RANGE"));
    if (!ports.low)
        ports.low = roster->usual_port;
    char place[GW_PLACE_MAX];
    gw_place_format(place, roster->machines[0].host, ports);
    return gw_config_set(settings, "GW_RENDEZVOUS", place);
}

int gw_roster_apply(gw_config *settings, uint64_t deadline)
{
    /* GW_SIZE=1 asks for a job of one, whatever else the environment holds. */
    if (!has(settings, "GW_MEMBERS") || gw_config_number(settings, "GW_SIZE") == 1)
        return 0;
    struct gw_roster roster;
    int error = gw_roster_read(gw_config_text(settings, "GW_MEMBERS"), &roster);
    if (!error)
        error = settle_size(settings, &roster);
    if (!error && !has(settings, "GW_RANK"))
        error = find_rank(settings, &roster, deadline);
    if (!error && !has(settings, "GW_ADDRESS") && !has(settings, "GW_INTERFACE"))
        error = settle_address(settings, &roster, deadline);
    if (!error && !has(settings, "GW_RENDEZVOUS"))
        error = settle_rendezvous(settings, &roster);
    free(roster.machines);
    return error;
}

int gw_roster_apply_outside(gw_config *settings)
{
    if (!has(settings, "GW_MEMBERS") ||
        (has(settings, "GW_SIZE") && has(settings, "GW_RENDEZVOUS")))
        return 0;
    struct gw_roster roster;
    int error = gw_roster_read(gw_config_text(settings, "GW_MEMBERS"), &roster);
    if (!error)
        error = settle_size(settings, &roster);
    if (!error && !has(settings, "GW_RENDEZVOUS"))
        error = settle_rendezvous(settings, &roster);
    free(roster.machines);
    return error;
}
