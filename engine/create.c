/* Making a communicator among its members only. engine/message/muster.h gets them to agree. */
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "engine/core/roll.h"
#include "engine/group.h"
#include "engine/message/muster.h"

/* The least that GW_OP_TIMEOUT may be. */
#define TIMEOUT_MIN 0.001

static int check_ranks(const gw_comm *comm, const int *ranks, size_t count)
{
    bool *is_listed = calloc((size_t)comm->size, sizeof *is_listed);
    if (!is_listed)
        return gw_fail_system(ENOMEM, "make a communicator");
    int error = 0;
    for (size_t i = 0; !error && i < count; i++) {
        if (ranks[i] < 0 || ranks[i] >= comm->size)
            error = gw_fail(-EINVAL, "there is no rank %d; there are ranks 0 to %d", ranks[i],
                            comm->size - 1);
        else if (is_listed[ranks[i]])
            error = gw_fail(-EINVAL, "rank %d is listed twice; list each member once", ranks[i]);
        else
            is_listed[ranks[i]] = true;
    }
    if (!error && !is_listed[comm->rank])
        error = gw_fail(-EINVAL, "rank %d is not in its own list; make this call on members only",
                        comm->rank);
    free(is_listed);
    return error;
}

static int check(const gw_comm *comm, const int *ranks, size_t count, const char *name,
                 double timeout)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!name)
        return gw_fail(-EINVAL, "gw_create_group needs a name, not NULL");
    if (isnan(timeout) || (timeout >= 0 && timeout < TIMEOUT_MIN))
        return gw_fail(-EINVAL, "the timeout is %g; pass %g seconds or more, or GW_DEFAULT_TIMEOUT",
                       timeout, TIMEOUT_MIN);
    if (!ranks || count == 0 || count > (size_t)comm->size)
        return gw_fail(-EINVAL, "gw_create_group needs a list of 1 to %d ranks", comm->size);
    return check_ranks(comm, ranks, count);
}

static uint64_t hash(uint64_t seed, const void *data, size_t bytes)
{
    const uint64_t key[crypto_shorthash_KEYBYTES / sizeof seed] = {seed};
    uint64_t result;
    crypto_shorthash((uint8_t *)&result, data, bytes, (const uint8_t *)key);
    return result;
}

static void enlist(struct gw_muster *muster, const gw_comm *comm, const int *ranks)
{
    for (int i = 0; i < muster->count; i++) {
        int rank = gw_world_rank(comm, ranks[i]);
        uint32_t incarnation =
            comm->incarnations ? comm->incarnations[rank] : gw_roll_life(comm, rank).incarnation;
        muster->members[i] = (struct gw_recruit){.rank = rank, .incarnation = incarnation};
        uint32_t life[] = {(uint32_t)rank, incarnation};
        muster->terms = hash(muster->terms, life, sizeof life);
    }
}

static void open_context(struct gw_muster *muster, gw_comm **group)
{
    gw_group_discard(group, false);
    muster->opened = muster->context;
    muster->open_error = gw_group_make(muster->vigil.comm, muster->context, group);
    if (muster->open_error)
        gw_group_discard(group, false);
    for (int i = 0; *group && i < muster->count; i++)
        gw_group_seat(*group, muster->members[i].rank, muster->members[i].incarnation);
}

/* False if the timeout or an interrupt came first. */
static bool take_part(struct gw_muster *muster, struct gw_timeout *limit, gw_comm **group)
{
    for (gw_muster_step(muster); !muster->is_over; gw_muster_step(muster)) {
        if (muster->context != muster->opened)
            open_context(muster, group);
        else if (!gw_progress_wait(muster->vigil.comm->lanes[0], NULL, &muster->news, limit))
            return false;
    }
    return true;
}

static int create(struct gw_muster *muster, const char *name, uint64_t span, gw_comm **group)
{
    if (!gw_muster_begin(muster))
        return gw_fail(-EBUSY,
                       "another thread is making a group named \"%.80s\"; give each its own name",
                       name);
    struct gw_timeout limit = {.span = span, .interruptible = true};
    gw_vigil_begin(&muster->vigil);
    int error = gw_vigil_end(&muster->vigil, &limit, take_part(muster, &limit, group));
    if (error == -ETIMEDOUT)
        gw_muster_time_out(muster, span);
    gw_muster_end(muster);
    if (error || muster->error)
        gw_group_discard(group, gw_muster_has_promised(muster));
    if (error == -EINTR)
        return gw_fail(-EINTR, "gw_create_group was interrupted");
    if (muster->error)
        return gw_fail(muster->error, "gw_create_group of \"%.40s\" failed: %s", name,
                       muster->text);
    return 0;
}

int gw_create_group(gw_comm *comm, const int *ranks, size_t count, const char *name, double timeout,
                    gw_comm **group)
{
    if (!group)
        return gw_fail(-EINVAL, "gw_create_group needs a place for the new communicator, not NULL");
    *group = NULL;
    int error = check(comm, ranks, count, name, timeout);
    if (error)
        return error;
    if (gw_is_interrupted())
        return gw_fail(-EINTR, "gw_create_group was interrupted");
    struct gw_muster muster = {
        .vigil = {.comm = comm,
                  .deed = {.name = "gw_create_group", .kind = GW_DEED_ROWS},
                  .never_polls = true},
        .members = calloc(count, sizeof(struct gw_recruit)),
        .count = (int)count,
        .name = hash(comm->context, name, strlen(name)),
    };
    if (!muster.members)
        return gw_fail_system(ENOMEM, "make a communicator");
    enlist(&muster, comm, ranks);
    atomic_store(&comm->world->has_split, true);
    uint64_t span = timeout < 0 ? comm->op_timeout : gw_nanoseconds(timeout);
    error = create(&muster, name, span, group);
    free(muster.members);
    if (*group) {
        (*group)->op_timeout = span;
        (*group)->has_own_timeout |= timeout >= 0;
        atomic_fetch_add(&comm->world->open_groups, 1);
    }
    return error;
}
