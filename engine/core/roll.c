#include "engine/core/roll.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct gw_roll_entry {
    _Atomic uint64_t life; /* packed, so that later news is a higher number */
    uint64_t epoch;
    char *reason;
};

static uint64_t pack(struct gw_life life)
{
    return (uint64_t)life.incarnation << 32 | life.state;
}

int gw_roll_open(gw_comm *world)
{
    struct gw_roll *roll = world->roll = calloc(1, sizeof *roll);
    if (roll) {
        pthread_mutex_init(&roll->lock, NULL);
        roll->entries = calloc((size_t)world->size, sizeof *roll->entries);
    }
    return roll && roll->entries ? 0 : gw_fail_system(ENOMEM, "open a communicator");
}

void gw_roll_close(gw_comm *world)
{
    struct gw_roll *roll = world->roll;
    if (!roll)
        return;
    for (int rank = 0; roll->entries && rank < world->size; rank++)
        free(roll->entries[rank].reason);
    pthread_mutex_destroy(&roll->lock);
    free(roll->entries);
    free(roll);
}

void gw_roll_note(const gw_comm *comm, int rank, struct gw_life life, const char *reason)
{
    struct gw_roll *roll = comm->world->roll;
    struct gw_roll_entry *entry = &roll->entries[rank];
    pthread_mutex_lock(&roll->lock);
    bool is_news = pack(life) > atomic_load(&entry->life);
    if (is_news) {
        free(entry->reason);
        entry->reason = strdup(reason);
        atomic_store(&entry->life, pack(life));
        entry->epoch = atomic_fetch_add(&roll->epoch, 1) + 1;
        atomic_fetch_add(&roll->changes, 1);
    }
    pthread_mutex_unlock(&roll->lock);
    if (is_news)
        gw_futex_wake_all(&roll->changes);
}

struct gw_life gw_roll_life(const gw_comm *comm, int rank)
{
    uint64_t life = atomic_load(&comm->world->roll->entries[rank].life);
    return (struct gw_life){(uint32_t)(life >> 32), (gw_rank_state)(uint32_t)life};
}

/* Under the lock. */
static void describe(const gw_comm *comm, int member, gw_member_status *status)
{
    int rank = gw_world_rank(comm, member);
    const struct gw_roll_entry *entry = &comm->world->roll->entries[rank];
    struct gw_life life = gw_roll_life(comm, rank);
    const char *reason = entry->reason ? entry->reason : "";
    if (comm->incarnations && comm->incarnations[rank] != life.incarnation) {
        life = (struct gw_life){comm->incarnations[rank], GW_RANK_EXITED};
        reason = "has died, and its restart is not in this communicator";
    }
    *status = (gw_member_status){.rank = member,
                                 .state = life.state,
                                 .incarnation = life.incarnation,
                                 .epoch = entry->epoch};
    snprintf(status->reason, sizeof status->reason, "%s", reason);
    gw_make_printable(status->reason);
}

int gw_member(const gw_comm *comm, int rank, gw_member_status *status)
{
    int error = gw_job_rank(comm, rank);
    if (error < 0)
        return error;
    if (!status)
        return gw_fail(-EINVAL, "gw_member needs a place for the status, not NULL");
    pthread_mutex_lock(&comm->world->roll->lock);
    describe(comm, rank, status);
    pthread_mutex_unlock(&comm->world->roll->lock);
    return 0;
}

int gw_check_not_evicted(const gw_comm *comm)
{
    gw_member_status own;
    if (!gw_is_evicted(comm) || gw_member(comm, comm->rank, &own))
        return 0;
    return gw_fail(-ECONNRESET,
                   "the job has gone on without this rank, having found that rank %d %s",
                   comm->world->rank, own.reason);
}

uint64_t gw_members_epoch(const gw_comm *comm)
{
    return gw_comm_check(comm) ? 0 : gw_roll_epoch(comm);
}

static bool take_next(const gw_comm *comm, uint64_t *epoch, gw_member_status *status)
{
    struct gw_roll *roll = comm->world->roll;
    uint64_t earliest = UINT64_MAX;
    int next = -1;
    pthread_mutex_lock(&roll->lock);
    for (int member = 0; member < comm->size; member++) {
        uint64_t changed = roll->entries[gw_world_rank(comm, member)].epoch;
        if (changed > *epoch && changed < earliest) {
            earliest = changed;
            next = member;
        }
    }
    if (next >= 0) {
        describe(comm, next, status);
        *epoch = earliest;
    }
    pthread_mutex_unlock(&roll->lock);
    return next >= 0;
}

int gw_members_next(const gw_comm *comm, uint64_t *epoch, double timeout, gw_member_status *status)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!epoch || !status)
        return gw_fail(-EINVAL, "gw_members_next needs an epoch and a status, not NULL");
    if (isnan(timeout))
        return gw_fail(-EINVAL, "the timeout is not a number; pass seconds, or GW_DEFAULT_TIMEOUT");
    uint64_t span = timeout < 0 ? comm->op_timeout : gw_nanoseconds(timeout);
    atomic_uint *changes = &comm->world->roll->changes;
    for (uint64_t began = gw_awake_now(&comm->world->awake);;) {
        unsigned seen = atomic_load(changes);
        if (take_next(comm, epoch, status))
            return 0;
        uint64_t waited = gw_max(gw_awake_now(&comm->world->awake), began) - began;
        if (waited >= span)
            return gw_fail(-ETIMEDOUT, "no member has changed within %g s", gw_seconds(span));
        if (gw_consult_interrupt())
            return gw_fail(-EINTR, "gw_members_next was interrupted");
        gw_futex_wait(changes, seen, gw_now() + span - waited);
    }
}
