#include "engine/core/placement.h"

#include <errno.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "engine/core/error.h"
#include "engine/core/quota.h"
#include "engine/core/system.h"

/* What one poller holds: a lane's thread, or the caller, for whom a CPU is only kept free. */
struct seat {
    const struct gw_cpu *cpu; /* NULL if it has none */
    int cpu_claim, time_claim;
    bool has_met_nic;
};

struct gw_placement {
    struct gw_placement_request request;
    bool named;
    struct gw_quota quota;
    struct gw_cpu *cpus;
    int cpu_count;
    struct gw_cpu_mask helper_mask;
    unsigned pollers;
    struct seat seats[]; /* by lane, and then the caller's if it drives none */
};

/* ---- Claims ---- */

enum {
    CPU_CLAIMS = 0 /* any other kind is a cgroup, and each claim one poller's share of its time */
};

/* A socket that holds the claim or, with `only_ask`, has found its holder. Else -1. */
static int open_claim(const struct gw_placement *placement, uint64_t kind, int number,
                      bool only_ask)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "gradwire-claim-%llx-%d%s",
             (unsigned long long)kind, number, placement->request.root);
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name.sun_path + 1);
    int fd = gw_own_fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    if (fd >= 0 && (only_ask ? connect(fd, (struct sockaddr *)&name, length)
                             : bind(fd, (struct sockaddr *)&name, length)) == 0) {
        shutdown(fd, SHUT_RD);
        return fd;
    }
    gw_close_fd(fd);
    return -1;
}

static int pollers_within_quota(const struct gw_placement *placement)
{
    return (int)fmin(placement->quota.cpus, GW_CPUS_MAX);
}

/* Pollers count themselves off, up to the first one too many. */
static void claim_time(struct gw_placement *placement)
{
    unsigned seat = 0;
    for (int number = 0; number <= pollers_within_quota(placement) && seat < placement->pollers;
         number++) {
        placement->seats[seat].time_claim =
            open_claim(placement, placement->quota.group, number, false);
        seat += placement->seats[seat].time_claim >= 0;
    }
}

bool gw_placement_lacks_time(const struct gw_placement *placement)
{
    if (!isfinite(placement->quota.cpus))
        return false;
    int fd = open_claim(placement, placement->quota.group, pollers_within_quota(placement), true);
    gw_close_fd(fd);
    return fd >= 0 || placement->pollers > placement->quota.cpus;
}

/* ---- Choosing CPUs ---- */

/* How many hardware threads of its core come before this one. */
static int depth_of(const struct gw_placement *placement, const struct gw_cpu *cpu)
{
    int depth = 0;
    while (cpu - depth > placement->cpus && (cpu - depth - 1)->core == cpu->core)
        depth++;
    return depth;
}

struct wish {
    int depth;
    int node; /* or GW_NO_NODE for any */
};

static bool suits(const struct gw_placement *placement, int index, struct wish wish)
{
    const struct gw_cpu *cpu = &placement->cpus[index];
    return depth_of(placement, cpu) == wish.depth &&
           (wish.node == GW_NO_NODE || cpu->node == wish.node);
}

/* Ranks start at different CPUs: those in other network namespaces cannot see our claims. */
static int first_to_try(const struct gw_placement *placement, struct wish wish)
{
    int suitable = 0;
    for (int i = 0; i < placement->cpu_count; i++)
        suitable += suits(placement, i, wish);
    int skip = suitable ? placement->request.rank * (int)placement->pollers % suitable : 0;
    int first = 0;
    for (; skip > 0; first++)
        skip -= suits(placement, first, wish);
    return first;
}

static bool claim_cpu(const struct gw_placement *placement, struct seat *seat, struct wish wish)
{
    int first = first_to_try(placement, wish);
    for (int i = 0; i < placement->cpu_count; i++) {
        int index = (first + i) % placement->cpu_count;
        int claim = suits(placement, index, wish)
                        ? open_claim(placement, CPU_CLAIMS, placement->cpus[index].id, false)
                        : -1;
        if (claim < 0)
            continue;
        gw_close_fd(seat->cpu_claim);
        seat->cpu_claim = claim;
        seat->cpu = &placement->cpus[index];
        return true;
    }
    return false;
}

/* A whole core anywhere is better than half of one nearby. */
static bool find_seat(const struct gw_placement *placement, struct seat *seat)
{
    int deepest = 0;
    for (int i = 0; i < placement->cpu_count; i++)
        deepest = (int)gw_max(deepest, depth_of(placement, &placement->cpus[i]));
    for (int depth = 0; depth <= deepest; depth++)
        if (claim_cpu(placement, seat, (struct wish){depth, placement->request.node}) ||
            claim_cpu(placement, seat, (struct wish){depth, GW_NO_NODE}))
            return true;
    return false;
}

static void give_up_cpus(struct gw_placement *placement)
{
    for (unsigned i = 0; i < placement->pollers; i++) {
        gw_close_fd(placement->seats[i].cpu_claim);
        placement->seats[i].cpu_claim = -1;
        placement->seats[i].cpu = NULL;
    }
}

/* All or none. Returns why not, or NULL. */
static const char *find_seats(struct gw_placement *placement)
{
    unsigned count = placement->named ? placement->request.lanes : placement->pollers;
    if (placement->cpu_count < (int)count)
        return "the affinity mask has too few CPUs";
    if (!placement->named && placement->quota.cpus < placement->cpu_count)
        return "the cgroup's quota is smaller than the affinity mask, so others use these CPUs too";
    for (unsigned i = 0; i < count; i++) {
        if (!find_seat(placement, &placement->seats[i])) {
            give_up_cpus(placement);
            return "other ranks have taken too many of the CPUs";
        }
    }
    return NULL;
}

/* The helper works while the caller computes, so one CPU would often be the wrong one. */
static void confine_helper(struct gw_placement *placement)
{
    for (int i = 0; i < placement->cpu_count; i++) {
        bool suitable = placement->cpus[i].node == placement->seats[0].cpu->node;
        for (unsigned lane = 1; lane < placement->request.lanes; lane++)
            suitable &= placement->seats[lane].cpu->core != placement->cpus[i].core;
        if (suitable || &placement->cpus[i] == placement->seats[0].cpu)
            gw_mask_add(&placement->helper_mask, placement->cpus[i].id);
    }
}

static void pin(struct gw_placement *placement)
{
    const char *obstacle = find_seats(placement);
    if (obstacle)
        gw_log(placement->named ? GW_LOG_WARN : GW_LOG_INFO,
               "rank %d: its lanes are not pinned: %s", placement->request.rank, obstacle);
    else
        confine_helper(placement);
}

static int keep_named_cpus(struct gw_placement_request *request)
{
    struct gw_cpu_mask named;
    if (!gw_mask_parse(request->pin, &named))
        return gw_fail(-EINVAL,
                       "GW_PIN is \"%.80s\"; set it to auto, off or a list of CPUs such as 2,4-7",
                       request->pin);
    CPU_AND_S(sizeof named, request->mask.sets, request->mask.sets, named.sets);
    if (gw_mask_count(&request->mask) < (int)request->lanes)
        return gw_fail(-EINVAL,
                       "GW_PIN is \"%.80s\", and the affinity mask of rank %d has %d of those "
                       "CPUs, but GW_LANES is %u; name more, or widen the mask",
                       request->pin, request->rank, gw_mask_count(&request->mask), request->lanes);
    return 0;
}

static bool names_cpus(const char *pin)
{
    return strcmp(pin, "off") != 0 && strcmp(pin, "auto") != 0;
}

int gw_placement_check(struct gw_placement_request request)
{
    return names_cpus(request.pin) ? keep_named_cpus(&request) : 0;
}

int gw_placement_open(const struct gw_placement_request *request, struct gw_placement **opened)
{
    unsigned pollers = request->lanes + request->first_is_dedicated;
    struct gw_placement *placement = calloc(1, sizeof *placement + pollers * sizeof(struct seat));
    if (!placement)
        return gw_fail_system(ENOMEM, "place the lanes");
    placement->request = *request;
    for (; placement->pollers < pollers; placement->pollers++)
        placement->seats[placement->pollers] = (struct seat){.cpu_claim = -1, .time_claim = -1};
    bool off = strcmp(request->pin, "off") == 0;
    placement->named = names_cpus(request->pin);
    int error = placement->named ? keep_named_cpus(&placement->request) : 0;
    placement->cpus = error ? NULL : gw_cpus_describe(request->root, &placement->request.mask);
    if (!placement->cpus) {
        free(placement);
        return error ? error : gw_fail_system(ENOMEM, "place the lanes");
    }
    placement->cpu_count = gw_mask_count(&placement->request.mask);
    placement->quota = gw_quota_read(request->root);
    if (isfinite(placement->quota.cpus))
        claim_time(placement);
    if (placement->named || (!off && pollers > 1))
        pin(placement);
    *opened = placement;
    return 0;
}

void gw_placement_close(struct gw_placement *placement)
{
    if (!placement)
        return;
    give_up_cpus(placement);
    for (unsigned i = 0; i < placement->pollers; i++)
        gw_close_fd(placement->seats[i].time_claim);
    free(placement->cpus);
    free(placement);
}

/* ---- One lane ---- */

static bool follows_caller(const struct gw_placement *placement, unsigned lane)
{
    return lane == 0 && !placement->request.first_is_dedicated;
}

int gw_placement_node(const struct gw_placement *placement, unsigned lane)
{
    if (follows_caller(placement, lane))
        return placement->request.node;
    if (placement->seats[lane].cpu)
        return placement->seats[lane].cpu->node;
    int count = placement->cpu_count;
    bool one_node = count > 0 && placement->cpus[0].node == placement->cpus[count - 1].node;
    return one_node ? placement->cpus[0].node : GW_NO_NODE;
}

bool gw_placement_mask(const struct gw_placement *placement, unsigned lane,
                       struct gw_cpu_mask *mask)
{
    if (!placement->seats[lane].cpu)
        return false;
    *mask = (struct gw_cpu_mask){0};
    if (follows_caller(placement, lane) && !placement->named)
        *mask = placement->helper_mask;
    else
        gw_mask_add(mask, placement->seats[lane].cpu->id);
    return true;
}

bool gw_placement_approach(struct gw_placement *placement, unsigned lane, int node)
{
    struct seat *seat = &placement->seats[lane];
    if (node < 0 || !seat->cpu || seat->has_met_nic || follows_caller(placement, lane))
        return false;
    seat->has_met_nic = true;
    for (int depth = 0; seat->cpu->node != node && depth <= depth_of(placement, seat->cpu); depth++)
        if (claim_cpu(placement, seat, (struct wish){depth, node}))
            return true;
    return false;
}
