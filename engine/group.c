#include "engine/group.h"

#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/control/control.h"
#include "engine/core/farewell.h"
#include "engine/core/progress.h"
#include "engine/gossip/gossip.h"
#include "engine/message/message.h"

void gw_group_init(gw_comm *comm, gw_comm *world)
{
    comm->world = world;
    comm->fork_depth = gw_fork_depth;
    gw_list_init(&comm->gossips);
    pthread_mutex_init(&comm->gossips_lock, NULL);
}

int gw_group_open(gw_comm *comm)
{
    int error = gw_collectives_open(comm);
    return error || comm == comm->world ? error : gw_messages_open(comm);
}

static void say_farewell(struct gw_lane *lane, void *argument)
{
    const gw_comm *comm = argument;
    gw_farewell_begin(lane, comm, comm->collectives->bundle.sequence);
}

void gw_group_leave(gw_comm *comm, bool tell)
{
    while (!gw_list_empty(&comm->gossips))
        gw_gossip_close(GW_CONTAINER(comm->gossips.next, gw_gossip, in_comm));
    gw_messages_close(comm);
    for (unsigned i = 0; tell && i < comm->lane_count; i++)
        gw_progress_call(comm->lanes[i], say_farewell, comm);
    if (comm->collectives)
        gw_bundle_close(&comm->collectives->bundle, NULL, 0);
}

void gw_group_free(gw_comm *comm)
{
    gw_gossips_close(comm);
    gw_collectives_close(comm);
    pthread_mutex_destroy(&comm->gossips_lock);
    free(comm->members);
    free(comm->places);
    free(comm->incarnations);
    free(comm);
}

void gw_group_discard(gw_comm **group, bool tell)
{
    if (!*group)
        return;
    gw_group_leave(*group, tell);
    gw_group_free(*group);
    *group = NULL;
}

/* ---- Splitting ---- */

struct ballot {
    int32_t colour, key;
    int32_t rank, error;
};

int gw_group_make(gw_comm *parent, uint32_t context, gw_comm **made)
{
    gw_comm *world = parent->world;
    gw_comm *group = *made = calloc(1, sizeof *group);
    if (!group)
        return gw_fail_system(ENOMEM, "make a communicator");
    gw_group_init(group, world);
    group->context = group->lineage = context;
    group->peer_timeout = world->peer_timeout;
    group->op_timeout = parent->op_timeout;
    group->has_own_timeout = parent->has_own_timeout;
    group->lane_count = world->lane_count;
    group->lanes = world->lanes;
    group->members = calloc((size_t)world->size, sizeof *group->members);
    group->places = calloc((size_t)world->size, sizeof *group->places);
    group->incarnations = calloc((size_t)world->size, sizeof *group->incarnations);
    if (!group->members || !group->places || !group->incarnations)
        return gw_fail_system(ENOMEM, "make a communicator");
    for (int rank = 0; rank < world->size; rank++)
        group->places[rank] = -1;
    return gw_group_open(group);
}

void gw_group_seat(gw_comm *group, int rank, uint32_t incarnation)
{
    if (rank == group->world->rank)
        group->rank = group->size;
    group->incarnations[rank] = incarnation;
    group->places[rank] = group->size;
    group->members[group->size++] = rank;
}

static int by_key_then_rank(const void *left, const void *right)
{
    const struct ballot *a = left, *b = right;
    return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static void seat_members(gw_comm *group, const gw_comm *parent, struct ballot *all, int colour)
{
    qsort(all, (size_t)parent->size, sizeof *all, by_key_then_rank);
    for (int i = 0; i < parent->size; i++) {
        if (all[i].colour != colour)
            continue;
        int rank = gw_world_rank(parent, all[i].rank);
        gw_group_seat(group, rank, parent->incarnations ? parent->incarnations[rank] : 0);
    }
}

/* Other members may have got through. Who they are is unknown, so all are told. */
static void desert(gw_comm *group, const gw_comm *parent, struct ballot *all, int error)
{
    for (int rank = 0; rank < parent->size; rank++)
        all[rank] = (struct ballot){.rank = rank};
    seat_members(group, parent, all, 0);
    gw_control_abort(group, 1, error, gw_last_error());
}

/* The group is opened first, because a quicker member may use it as soon as all have voted. */
static int try_split(gw_comm *comm, struct ballot ours, struct ballot *all, gw_comm **group)
{
    uint32_t context = gw_collectives_new_channel(comm, ours.colour);
    if (ours.colour >= 0 && !ours.error)
        ours.error = gw_group_make(comm, context, group);
    int error = gw_collectives_agree(comm, GW_OPERATION_SPLIT, &ours, all, sizeof ours, ours.error);
    if (!error) {
        for (int rank = 0; rank < comm->size; rank++)
            all[rank].rank = rank;
        if (*group)
            seat_members(*group, comm, all, ours.colour);
    } else if (*group) {
        bool others_may_have_it = gw_may_have_failed_alone(error);
        if (others_may_have_it) {
            gw_collectives_retract(comm, NULL, 0);
            desert(*group, comm, all, error);
        }
        gw_group_discard(group, others_may_have_it);
    }
    return error;
}

int gw_split(gw_comm *comm, int colour, int key, gw_comm **group)
{
    if (!group)
        return gw_fail(-EINVAL, "gw_split needs a place for the new communicator, not NULL");
    *group = NULL;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    struct ballot *all = calloc((size_t)comm->size, sizeof *all);
    if (!all)
        return gw_fail_system(ENOMEM, "split a communicator");
    atomic_store(&comm->world->has_split, true);
    struct ballot ours = {.colour = colour, .key = key};
    if (colour < GW_NO_GROUP)
        ours.error = gw_fail(-EINVAL, "the colour is %d; pass 0 or more, or GW_NO_GROUP", colour);
    gw_collectives_lock(comm);
    for (int tries = 0; tries == 0 || (error == -EEXIST && tries < GW_CHANNEL_TRIES); tries++)
        error = try_split(comm, ours, all, group);
    pthread_mutex_unlock(&comm->collectives->lock);
    free(all);
    if (*group)
        atomic_fetch_add(&comm->world->open_groups, 1);
    return error;
}

int gw_job_rank(const gw_comm *comm, int rank)
{
    int error = gw_comm_check(comm);
    if (!error && (rank < 0 || rank >= comm->size))
        return gw_fail(-EINVAL, "there is no rank %d; this communicator has ranks 0 to %d", rank,
                       comm->size - 1);
    return error ? error : gw_world_rank(comm, rank);
}
