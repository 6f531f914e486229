#include "tests/support/healing.h"

#include <math.h>
#include <string.h>

static bool is_lossless(const struct setting *setting)
{
    return strstr("none zstd lz4", setting->codec) != NULL;
}

/* With a deadline a rank may skip rounds as it starts one, so all rounds have the same. */
static float floor_of(const struct setting *setting, uint64_t round)
{
    return setting->deadline ? 2 : (float)(2 + 2 * (round % 4));
}

/* The kernels clamp to the hull, so a weight that was dropped shows only in the sum of all. */
static void check_weights(const struct consensus *c, float floor)
{
    const size_t ranks = (size_t)c->rank->size, shard = 64 * KIB / sizeof(float);
    const float *x = c->x;
    for (size_t first = 0; first + ranks <= c->count; first += ranks) {
        float sum = 0;
        for (size_t i = first; i < first + ranks; i++)
            sum += x[i] - floor;
        CHECK_THAT(fabsf(sum - 1) < 1e-4F || first % shard + ranks > shard,
                   "the weights at element %zu add up to %g", first, sum);
    }
}

static void check_hull(const struct consensus *c, float floor)
{
    const float *x = c->x;
    for (size_t i = 0; i < c->count; i++)
        CHECK_THAT(x[i] > floor - 1e-5F && x[i] < floor + 1 + 1e-5F,
                   "element %zu is %.7g, not from %g to %g", i, x[i], floor, floor + 1);
    check_weights(c, floor);
}

static void name_setting(const struct setting *setting)
{
    check_context("%s, codec %s", setting->graph, setting->codec);
}

struct consensus open_with(struct rank *r, const struct setting *setting)
{
    gw_member_status own;
    OK(gw_member(r->comm, r->id, &own));
    struct consensus c = (own.incarnation ? consensus_reopen : consensus_open)(
        r,
        OPTIONS(.graph = setting->graph, .codec = setting->codec, .method = setting->method,
                .push_sum = setting->push_sum, .deadline = patient(r, setting->deadline)),
        GW_F32, setting->count ? striped(setting->count) : 64);
    OK(gw_gossip_fetch(c.gossip, &c.x));
    if (own.incarnation && is_lossless(setting))
        check_hull(&c, floor_of(setting, gw_gossip_round(c.gossip) - 1));
    return c;
}

static int average(struct consensus *c, const struct setting *setting)
{
    if (!setting->overlaps)
        return STEP(gw_gossip_average(c->gossip, c->x));
    int result = STEP(gw_gossip_start(c->gossip, &c->x));
    return result ? result : STEP(gw_gossip_finish(c->gossip, &c->x));
}

int try_round(struct consensus *c, const struct setting *setting)
{
    name_setting(setting);
    if (!is_lossless(setting))
        return average(c, setting);
    float floor = floor_of(setting, gw_gossip_round(c->gossip)), *x = c->x;
    for (size_t i = 0; i < c->count; i++)
        x[i] = floor;
    for (size_t i = (size_t)c->rank->id; i < c->count; i += (size_t)c->rank->size)
        x[i] = floor + 1;
    int result = average(c, setting);
    if (result == 0)
        check_hull(c, floor);
    return result;
}

void run_rounds(struct consensus *c, const struct setting *setting, int rounds)
{
    for (int round = 0; round < rounds; round++)
        OK(try_round(c, setting));
}

void check_repair(struct consensus *c, const struct setting *setting, gw_comm *survivors)
{
    struct rank *r = c->rank, view = *r;
    view.comm = survivors;
    c->rank = &view;
    name_setting(setting);
    consensus_fill(c, 1);
    double agreement = setting->agreement ? setting->agreement : 1e-4;
    for (int rounds = 0; consensus_spread(c) > agreement; rounds += 20) {
        CHECK_THAT(rounds < 5000, "they still differ by %g", consensus_spread(c));
        int64_t end = (int64_t)gw_gossip_round(c->gossip) + 20;
        if (setting->deadline)
            OK(gw_allreduce(survivors, &end, &end, 1, GW_I64, GW_MAX));
        while (gw_gossip_round(c->gossip) < (uint64_t)end)
            OK(average(c, setting));
    }
    CHECK_THAT(setting->moves_mean || consensus_drift(c) < 1e-5, "the mean has moved by %g",
               consensus_drift(c));
    c->rank = r;
}
