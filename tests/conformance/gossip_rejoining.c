/* A restarted rank finds its handles again, fetches the model and gets its edges back. */
#include <math.h>

#include "tests/conformance/cases.h"
#include "tests/support/alarm.h"
#include "tests/support/consensus.h"
#include "tests/support/membership.h"

enum {
    /* Counters. */
    REPAIRED,
    LAST_ROUND_IS_SET,

    VICTIM = 0,
    HANDLES_MAX = 4,
    COUNT = SLOT_BYTES / 4 + 9,
    ROUNDS_TOGETHER = 60,
};

static const struct {
    const char *name, *graph, *codec;
    size_t count;
} settings[][HANDLES_MAX] = {
    {{"", "ring", "none", COUNT}},
    {{"", "star", "topk:0.5", 50},
     {"second", "one-peer", "none", 50},
     {"", "dynamic:2", "none", 50},
     {"", "ring", "fp16", 50}},
};

struct model {
    gw_gossip *gossip;
    size_t count;
    float x[COUNT];
};

static size_t open_models(struct rank *r, struct model *models)
{
    size_t count = 0;
    for (; count < HANDLES_MAX && settings[r->variant][count].graph; count++) {
        const __typeof__(settings[0][0]) *setting = &settings[r->variant][count];
        struct model *model = &models[count];
        model->count = setting->count;
        OK(gw_gossip_open_list(
            r->comm,
            OPTIONS(.name = setting->name, .graph = setting->graph, .codec = setting->codec),
            &(gw_tensor){model->count, GW_F32, NULL}, 1, &model->gossip));
        for (size_t i = 0; i < model->count; i++)
            model->x[i] = r->life > 0 ? NAN : (float)(10 + r->id + i % 7);
    }
    return count;
}

static void step(struct model *models, size_t count)
{
    for (size_t i = 0; i < count; i++)
        OK(gw_gossip_average(models[i].gossip, models[i].x));
}

static void refuse_other_handles(struct rank *r)
{
    gw_gossip *gossip;
    gw_tensor tensor = {51, GW_F32, NULL};
    RETURNS(gw_gossip_open_list(r->comm, OPTIONS(.name = "third"), &tensor, 1, &gossip), -ENOENT);
    ERROR_MENTIONS("third");
    RETURNS(gw_gossip_open_list(r->comm, OPTIONS(.name = "second"), &tensor, 1, &gossip), -EPROTO);
    ERROR_MENTIONS("gave gw_gossip_open \"second\": 51 x f32");
    ERROR_MENTIONS("gave \"second\": 50 x f32");
}

static void come_back(struct rank *r, struct model *models, size_t count)
{
    /* With one handle, the first round fetches by itself. */
    if (count > 1) {
        refuse_other_handles(r);
        for (size_t i = 0; i < count; i++)
            OK(gw_gossip_fetch(models[i].gossip, (void *[]){models[i].x}));
        RETURNS(gw_gossip_skip_to(models[0].gossip, 1), -EINVAL);
        uint64_t round = gw_gossip_round(models[count - 1].gossip) + 1;
        for (size_t i = 0; i < count; i++)
            OK(gw_gossip_skip_to(models[i].gossip, round));
    }
    do
        step(models, count);
    while (gw_gossip_neighbours(models[0].gossip, NULL, NULL, 0) < 2);
    CHECK(gw_gossip_round(models[0].gossip) > 20);
    /* Until all edges are back, a directed graph does not keep the mean. */
    for (int round = 0; round < 30; round++)
        step(models, count);
    for (size_t i = 0; i < count; i++) {
        for (size_t at = 0; at < models[i].count; at++) {
            float fetched = models[i].x[at] - (float)(at % 7);
            CHECK_THAT(fetched > 10 && fetched < 10 + r->size, "handle %zu has %g", i, fetched);
            /* This must reach all. */
            models[i].x[at] += 100;
        }
    }
    atomic_store(&r->board->seats[VICTIM].value,
                 gw_gossip_round(models[0].gossip) + ROUNDS_TOGETHER * count);
    post(r, LAST_ROUND_IS_SET);
}

static void check_agreement(struct rank *r, const struct model *model, gw_comm *all)
{
    float last = model->x[model->count - 1], low, high;
    OK(gw_allreduce(all, &last, &low, 1, GW_F32, GW_MIN));
    OK(gw_allreduce(all, &last, &high, 1, GW_F32, GW_MAX));
    CHECK_THAT(high - low < 0.1 && low > 17 + 50.0 / r->size, "they have %g to %g", low, high);
}

static void gossip_rank_rejoins(struct rank *r)
{
    static struct model models[HANDLES_MAX];
    if (r->life > 0) {
        AWAIT(r, REPAIRED, (unsigned)r->size - 1);
        rank_open(r);
    }
    size_t count = open_models(r, models);
    if (r->life == 0) {
        step(models, count);
        MEET(r);
        if (r->id == VICTIM)
            rank_restart(r);
        for (int round = 0; round < 20; round++)
            step(models, count);
        post(r, REPAIRED);
    } else {
        come_back(r, models, count);
    }
    for (; !posted(r, LAST_ROUND_IS_SET); sleep_seconds(0.002))
        step(models, count);
    while (gw_gossip_round(models[0].gossip) < atomic_load(&r->board->seats[VICTIM].value))
        step(models, count);

    /* The graph is its own again. */
    int ranks[BOARD_RANKS];
    int degree = gw_gossip_neighbours(models[0].gossip, ranks, NULL, BOARD_RANKS);
    EQUAL(degree, count == 1 ? 2 : r->id == VICTIM ? r->size - 1 : 1);
    CHECK(count > 1 || ranks[0] + ranks[1] == r->previous + r->next);
    gw_comm *all;
    OK(gw_shrink(r->comm, &all, NULL));
    EQUAL(gw_size(all), r->size);
    for (size_t i = 0; i < count; i++) {
        check_context("handle %zu", i);
        check_agreement(r, &models[i], all);
    }
    OK(gw_close(all));
}

/* It waits neither for ranks that have closed the handle, nor for the dead. */
static void heals_nothing_for_a_rank_that_rejoins_too_late(struct rank *r)
{
    enum {
        OPENED_AGAIN,
        REFUSED
    };
    if (r->life > 0)
        rank_open(r);
    gw_gossip *gossip;
    OK(gw_gossip_open(r->comm, "ring", "none", 1, GW_F32, &gossip));
    if (r->life > 0) {
        post(r, OPENED_AGAIN);
        RETURNS(gw_gossip_average(gossip, &(float){0}), -ECONNRESET);
        ERROR_MENTIONS("checkpoint");
        /* It ends the same wait as a timeout, but need not wait for silent ranks. */
        INTERRUPTED(r, 0, gw_gossip_open(r->comm, "ring", "none", 1, GW_F32, &gossip));
        ERROR_MENTIONS("gw_gossip_open");
        post(r, REFUSED);
        return;
    }
    MEET(r);
    if (r->id == VICTIM)
        rank_restart(r);
    AWAIT(r, OPENED_AGAIN, 1);
    STEP(gw_gossip_close(gossip));
    AWAIT(r, REFUSED, 1);
}

/* Its request for the model, which takes more than a window, and its goodbye both find the donor
 * away. */
static void heals_when_a_rejoined_rank_gives_up_on_the_model(struct rank *r)
{
    enum {
        DONOR = VICTIM + 1
    };
    if (r->life > 0)
        rank_open(r);
    struct consensus c = consensus_reopen(r, OPTIONS(.graph = "ring"), GW_F32, 40 * SLOT_BYTES / 4);
    if (r->life > 0) {
        RETURNS(gw_gossip_fetch(c.gossip, &c.x), -ETIMEDOUT);
        OK(gw_send(r->comm, DONOR, 0, NULL, 0));
        post(r, 0);
    } else {
        consensus_fill(&c, 1);
        MEET(r);
        if (r->id == VICTIM)
            rank_restart(r);
        AWAIT(r, 0, 1);
        if (r->id == DONOR)
            OK(gw_recv(r->comm, VICTIM, 0, NULL, 0, NULL));
        consensus_run(&c, 2);
    }
    leave_together(r, r->size);
    consensus_close(&c);
}

const struct test_case gossip_rejoining_cases[] = {
    VARIANT(gossip_rank_rejoins, "a_ring", 0, 4, .flags = SIGNALLED),
    {.name = "heals_several_handles_for_a_rank_that_rejoins",
     .run = gossip_rank_rejoins,
     .variant = 1,
     .ranks = 6,
     .flags = SIGNALLED | ONLY_BY_NAME},
    CASE(heals_nothing_for_a_rank_that_rejoins_too_late, 3, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(heals_when_a_rejoined_rank_gives_up_on_the_model, 2, .flags = SIGNALLED | ONLY_BY_NAME,
         .op_timeout = 1),
    END_OF_CASES,
};
