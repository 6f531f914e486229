/* What gw_shrink has decided, and seeing to it that every survivor hears the same. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/control/lineage.h"
#include "engine/core/progress.h"

enum {
    SLICE_RANKS = 112,
    LINEAGES_MAX = 4096, /* so that a peer cannot use up our memory */
};

struct slice {
    uint32_t first, count;
    struct gw_name author;
    uint64_t completed;
    uint32_t lives[SLICE_RANKS];
};

static_assert(sizeof(struct slice) <= GW_RECORD_PAYLOAD_MAX, "a slice fits in a record");

uint32_t gw_agreement_context(uint32_t lineage, uint32_t generation)
{
    uint32_t origin[] = {lineage, generation}, context;
    memcpy(&context, gw_key_derive(NULL, origin, sizeof origin).bytes, sizeof context);
    return context ? context : 1;
}

struct gw_decision *gw_decision_make(const struct gw_control *control, uint32_t generation)
{
    size_t ranks = (size_t)control->comm->size;
    struct gw_decision *decision = calloc(1, sizeof *decision + ranks * sizeof(uint32_t));
    if (decision)
        decision->generation = generation;
    return decision;
}

struct gw_lineage *gw_lineage_of(struct gw_control *control, uint32_t id)
{
    unsigned count = 0;
    GW_LIST_EACH (at, &control->lineages) {
        if (GW_CONTAINER(at, struct gw_lineage, node)->id == id)
            return GW_CONTAINER(at, struct gw_lineage, node);
        count++;
    }
    size_t bytes = (size_t)control->comm->size * sizeof(struct gw_exchange);
    struct gw_lineage *lineage = count < LINEAGES_MAX ? calloc(1, sizeof *lineage + bytes) : NULL;
    if (!lineage || !(lineage->latest = gw_decision_make(control, 0))) {
        free(lineage);
        return NULL;
    }
    lineage->id = id;
    gw_list_append(&control->lineages, &lineage->node);
    return lineage;
}

void gw_lineages_free(struct gw_control *control)
{
    for (struct gw_list *node; (node = gw_list_pop(&control->lineages));) {
        free(GW_CONTAINER(node, struct gw_lineage, node)->latest);
        free(GW_CONTAINER(node, struct gw_lineage, node));
    }
    for (int rank = 0; control->members && rank < control->comm->size; rank++)
        free(control->members[rank].draft);
}

struct gw_shrinking *gw_shrinking_of(const struct gw_control *control,
                                     const struct gw_lineage *lineage)
{
    struct gw_shrinking *shrinking = control->shrinking;
    return shrinking && !shrinking->over && shrinking->comm->lineage == lineage->id ? shrinking
                                                                                    : NULL;
}

void gw_shrinking_conclude(struct gw_shrinking *shrinking, int error)
{
    shrinking->over = true;
    shrinking->error = error;
    gw_progress_complete(shrinking->comm->lanes[0], &shrinking->news);
}

void gw_decision_send(struct gw_control *control, struct gw_lineage *lineage, int rank)
{
    struct gw_connection *connection = control->members[rank].connection;
    const struct gw_decision *decision = lineage->latest;
    if (!connection || decision->generation == 0)
        return;
    /* So that it knows of every life named here, and listens to no rank that we know to be dead. */
    gw_notices_send(control, rank, connection);
    lineage->with[rank].told = control->losses + 1;
    struct slice slice = {.author = decision->author, .completed = decision->completed};
    for (uint32_t ranks = (uint32_t)control->comm->size; slice.first < ranks;
         slice.first += slice.count) {
        slice.count = (uint32_t)gw_min(SLICE_RANKS, ranks - slice.first);
        memcpy(slice.lives, decision->lives + slice.first, slice.count * sizeof(uint32_t));
        gw_connection_send(connection, gw_record_make(GW_RECORD_DECISION, lineage->id,
                                                      decision->generation, &slice, sizeof slice));
    }
}

/* Our caller gave up just too late, so the others have a communicator that we have not. */
static void desert(struct gw_control *control, const struct gw_lineage *lineage)
{
    struct gw_abort abort = {.context =
                                 gw_agreement_context(lineage->id, lineage->latest->generation)};
    snprintf(abort.text, sizeof abort.text,
             "rank %d gave up gw_shrink at the last moment; call it again", control->comm->rank);
    struct gw_record record = gw_record_make(GW_RECORD_ABORT, 1, ECONNRESET, &abort, sizeof abort);
    gw_notice_take(control, &record, true);
}

void gw_decision_adopt(struct gw_control *control, struct gw_lineage *lineage,
                       struct gw_decision *decision)
{
    const gw_comm *world = control->comm;
    /* After a vote was taken back the channel was closed for a while, and may have lost frames. */
    bool has_stayed = lineage->vote_stands || decision->author.rank == (uint32_t)world->rank;
    free(lineage->latest);
    lineage->latest = decision;
    lineage->promised = (struct gw_name){0};
    lineage->vote_stands = false;
    for (int rank = 0; rank < world->size; rank++) {
        struct gw_exchange *with = &lineage->with[rank];
        with->told = 0;
        if (with->polled)
            gw_decision_send(control, lineage, rank);
        with->polled = with->voted = 0;
        with->has_called = false;
    }
    if (decision->lives[world->rank] != gw_life_of(control, world->rank))
        return;
    struct gw_shrinking *shrinking = gw_shrinking_of(control, lineage);
    if (!shrinking || shrinking->opened != decision->generation || !has_stayed) {
        desert(control, lineage);
        return;
    }
    memcpy(shrinking->lives, decision->lives, (size_t)world->size * sizeof(uint32_t));
    shrinking->completed = decision->completed;
    gw_shrinking_conclude(shrinking, 0);
}

/* Having voted, we must not take what a dead coordinator decided, or the live one may differ. */
static bool may_adopt(const struct gw_control *control, const struct gw_lineage *lineage, int rank,
                      uint32_t generation)
{
    uint32_t next = lineage->latest->generation + 1;
    bool bound =
        gw_is_alive(control, lineage->promised) && lineage->promised.rank != (uint32_t)rank;
    return generation > next || (generation == next && !bound);
}

void gw_decision_receive(struct gw_control *control, struct gw_lineage *lineage, int rank,
                         const struct gw_record *record)
{
    struct gw_member *member = &control->members[rank];
    uint32_t ranks = (uint32_t)control->comm->size;
    struct slice slice;
    if (record->bytes != sizeof slice)
        return;
    memcpy(&slice, record->payload, sizeof slice);
    if (slice.first == 0) {
        free(member->draft);
        member->draft = gw_decision_make(control, record->value);
    }
    struct gw_decision *draft = member->draft;
    if (!draft || slice.first != draft->known || slice.author.rank >= ranks ||
        slice.count > gw_min(SLICE_RANKS, ranks - slice.first))
        return;
    memcpy(draft->lives + slice.first, slice.lives, slice.count * sizeof(uint32_t));
    draft->known += slice.count;
    if (draft->known < ranks)
        return;
    draft->author = slice.author;
    draft->completed = slice.completed;
    member->draft = NULL;
    if (may_adopt(control, lineage, rank, draft->generation))
        gw_decision_adopt(control, lineage, draft);
    else
        free(draft);
}

void gw_decision_tend(struct gw_control *control, struct gw_lineage *lineage)
{
    struct gw_name author = lineage->latest->author;
    if (lineage->latest->generation == 0 || gw_is_alive(control, author) ||
        control->members[author.rank].standing == GW_MEMBER_LEFT)
        return;
    /* Again after each loss, since that may have freed a rank from its promise. */
    GW_LIST_EACH (at, &control->connections) {
        const struct gw_connection *connection = gw_connection_at(at);
        if (gw_is_members(control, connection) &&
            lineage->with[connection->rank].told != control->losses + 1)
            gw_decision_send(control, lineage, connection->rank);
    }
}
