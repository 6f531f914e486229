/* Making a communicator of the survivors. engine/control/agreement.c finds out who they are. */
#include <stdio.h>
#include <stdlib.h>

#include "engine/collective/collective.h"
#include "engine/control/agreement.h"
#include "engine/control/onlooker.h"
#include "engine/control/stuck.h"
#include "engine/core/progress.h"
#include "engine/core/roll.h"
#include "engine/group.h"

uint64_t gw_collectives_completed(const gw_comm *comm)
{
    return gw_comm_check(comm) ? 0 : atomic_load(&comm->collectives->bundle.completed);
}

/* So that no rank waits in a collective for one that has come here. */
static void revoke_collectives(const gw_comm *comm)
{
    char text[64];
    snprintf(text, sizeof text, "rank %d has called gw_shrink; call it too", comm->world->rank);
    uint32_t next = (uint32_t)atomic_load(&comm->collectives->bundle.started) + 1;
    if (comm != comm->world || !gw_has_rejoined(comm))
        gw_control_abort(comm, next, -ECONNRESET, text);
}

static int open_generation(gw_comm *comm, uint32_t generation, gw_comm **group)
{
    gw_group_discard(group, false);
    int error = gw_group_make(comm, gw_agreement_context(comm->lineage, generation), group);
    if (error)
        return error;
    (*group)->lineage = comm->lineage;
    (*group)->generation = generation;
    return 0;
}

/* Returns 0 when the control thread has a result, which may be a failure. */
static int take_part(gw_comm *comm, struct gw_shrinking *shrinking, gw_comm **group)
{
    struct gw_timeout timeout = {.span = comm->op_timeout, .interruptible = true};
    for (uint32_t opened = 0, wanted;;) {
        if (!gw_progress_wait(comm->lanes[0], NULL, &shrinking->news, &timeout))
            return timeout.interrupted ? gw_fail(-EINTR, "gw_shrink was interrupted") : -ETIMEDOUT;
        while ((wanted = gw_agreement_step(shrinking, opened)) != opened) {
            int error = wanted ? open_generation(comm, wanted, group) : 0;
            if (error || !wanted)
                return error;
            opened = wanted;
        }
        if (!wanted)
            return 0;
    }
}

static void record(gw_comm *world, int error)
{
    struct gw_deed deed = gw_onlooker_shrinking(world->control);
    if (error)
        deed.error = (int16_t)error;
    if (deed.name)
        gw_journal_post(world, deed);
}

static int explain(const struct gw_shrinking *shrinking, int error)
{
    const gw_comm *comm = shrinking->comm;
    if (shrinking->over && shrinking->error && gw_is_evicted(comm))
        return gw_check_not_evicted(comm);
    if (shrinking->over && shrinking->error)
        return gw_fail(shrinking->error, "gw_shrink failed: %s", shrinking->why.text);
    if (shrinking->over || error != -ETIMEDOUT)
        return shrinking->over ? 0 : error;
    struct gw_chain chain;
    gw_stuck_trace(comm, shrinking->waiting_for < 0 ? GW_NOBODY : shrinking->waiting_for,
                   comm->lineage, &chain);
    return gw_fail(error,
                   "gw_shrink failed: rank %d waited %g s for %s; check that every live rank makes "
                   "this call%s",
                   comm->world->rank, gw_seconds(comm->op_timeout), chain.text,
                   gw_timeout_hint(comm));
}

static int agree(gw_comm *comm, struct gw_shrinking *shrinking, gw_comm **group)
{
    if (comm->world->size == 1) {
        shrinking->lives[0] = 1;
        return open_generation(comm, ++comm->world->lone_shrinks, group);
    }
    int error = gw_agreement_begin(shrinking);
    if (error)
        return error;
    revoke_collectives(comm);
    error = take_part(comm, shrinking, group);
    record(comm->world, error);
    gw_agreement_end(shrinking);
    return explain(shrinking, error);
}

int gw_shrink(gw_comm *comm, gw_comm **survivors, uint64_t *completed)
{
    if (!survivors)
        return gw_fail(-EINVAL, "gw_shrink needs a place for the new communicator, not NULL");
    *survivors = NULL;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    gw_comm *world = comm->world, *group = NULL;
    struct gw_shrinking shrinking = {.comm = comm,
                                     .completed = gw_collectives_completed(comm),
                                     .lives = calloc((size_t)world->size, sizeof(uint32_t)),
                                     .began = gw_now(),
                                     .waiting_for = -1};
    atomic_store(&world->has_split, true);
    error = shrinking.lives ? agree(comm, &shrinking, &group)
                            : gw_fail_system(ENOMEM, "shrink a communicator");
    if (error)
        gw_group_discard(&group, false);
    for (int rank = 0; !error && group && rank < world->size; rank++)
        if (shrinking.lives[rank])
            gw_group_seat(group, rank, shrinking.lives[rank] - 1);
    free(shrinking.lives);
    if (group)
        atomic_fetch_add(&world->open_groups, 1);
    if (group && completed)
        *completed = shrinking.completed;
    *survivors = group;
    return error;
}
