#include "engine/collective/bundle.h"

#include <stdio.h>

#include "engine/collective/part.h"
#include "engine/control/stuck.h"
#include "engine/core/progress.h"

struct opening {
    struct gw_bundle *bundle;
    uint32_t id;
    int error;
};

static void open_on_lane(struct gw_lane *lane, void *argument)
{
    struct opening *opening = argument;
    struct gw_bundle *bundle = opening->bundle;
    opening->error =
        gw_channel_open(lane, bundle->comm, opening->id, &bundle->channels[lane->index]);
}

int gw_bundle_open(struct gw_bundle *bundle, gw_comm *comm, uint32_t id, unsigned lanes)
{
    *bundle = (struct gw_bundle){.comm = comm};
    for (; bundle->lanes < lanes; bundle->lanes++) {
        struct opening opening = {.bundle = bundle, .id = id};
        gw_progress_call(comm->lanes[bundle->lanes], open_on_lane, &opening);
        if (opening.error) {
            gw_bundle_close(bundle, NULL, 0);
            return gw_fail_system(-opening.error, "open a channel");
        }
    }
    return 0;
}

struct closing {
    struct gw_channel *channel;
    const int *ranks;
    size_t rank_count;
};

static void close_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    const struct closing *closing = argument;
    for (size_t i = 0; i < closing->rank_count; i++)
        gw_channel_end(closing->channel, closing->ranks[i], GW_FLOW_MAIN);
    gw_channel_close(closing->channel);
}

void gw_bundle_close(struct gw_bundle *bundle, const int *ranks, size_t rank_count)
{
    for (unsigned i = 0; i < bundle->lanes; i++)
        gw_progress_call(bundle->comm->lanes[i], close_on_lane,
                         &(struct closing){bundle->channels[i], ranks, rank_count});
    bundle->lanes = 0;
}

struct lateness {
    struct gw_channel *channel;
    bool is_waiting, is_traced;
    int peer;
    struct gw_chain chain;
};

static void look_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct lateness *lateness = argument;
    const struct gw_channel *channel = lateness->channel;
    const struct gw_job *job = channel->part.job;
    lateness->is_waiting = job && !gw_channel_refuses(channel, job->header.sequence);
    if (lateness->is_waiting)
        lateness->peer = gw_part_awaited(channel);
}

static void time_out_on_lane(struct gw_lane *lane, void *argument)
{
    const struct lateness *lateness = argument;
    const gw_comm *comm = lateness->channel->comm;
    if (!lateness->channel->part.job)
        return;
    bool is_cycle = lateness->chain.is_cycle;
    gw_part_fail(lateness->channel, -ETIMEDOUT, "rank %d waited %g s for %s; %s%s",
                 lane->comm->rank, gw_seconds(comm->op_timeout), lateness->chain.text,
                 is_cycle ? "make the same calls in the same order on every rank"
                          : "check that every rank makes this call",
                 is_cycle ? "" : gw_timeout_hint(comm));
}

/* The ranks are asked first, since the failure ends their waits too. Once does for all lanes. */
static void time_out(struct gw_channel *channel, struct lateness *lateness)
{
    lateness->channel = channel;
    gw_progress_call(channel->lane, look_on_lane, lateness);
    if (!lateness->is_waiting)
        return;
    if (!lateness->is_traced)
        gw_stuck_trace(channel->comm, lateness->peer, channel->id, &lateness->chain);
    lateness->is_traced = true;
    gw_progress_call(channel->lane, time_out_on_lane, lateness);
}

static void cut_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct gw_channel *channel = argument;
    GW_LIST_EACH (at, &channel->streams) {
        const struct gw_stream *stream = GW_CONTAINER(at, struct gw_stream, in_channel);
        if (channel->part.job && stream->has_lent)
            gw_peer_break(stream->peer, "it kept the memory of a failed collective for twice "
                                        "GW_PEER_TIMEOUT; check the network");
    }
}

/* The buffers must be the caller's again on return, even if links have to be cut for it. */
static void bring_to_an_end(struct gw_channel *channel, struct lateness *lateness)
{
    struct gw_lane *lane = channel->lane;
    time_out(channel, lateness);
    while (!gw_progress_wait(lane, NULL, &channel->part.done,
                             &(struct gw_timeout){.span = 2 * lane->comm->peer_timeout}))
        gw_progress_call(lane, cut_on_lane, channel);
}

struct interruption {
    const struct gw_bundle *bundle;
    int error; /* of later jobs, which must not look interrupted themselves */
    char text[GW_REASON_MAX];
};

static void interrupt_on_lane(struct gw_lane *lane, void *argument)
{
    const struct interruption *interruption = argument;
    const struct gw_bundle *bundle = interruption->bundle;
    gw_channel_fail(bundle->channels[lane->index], bundle->sequence, interruption->error,
                    interruption->text);
}

/* Fails the latest job, whether it is yet to start, running, or has just ended. */
static void interrupt(const struct gw_bundle *bundle, const struct gw_job *job)
{
    bool is_collective = gw_channel_has_collectives(bundle->channels[0]);
    struct interruption interruption = {bundle, is_collective ? -ECONNRESET : -ECANCELED, ""};
    snprintf(interruption.text, sizeof interruption.text, "rank %d was interrupted in %s%s",
             bundle->comm->world->rank, gw_operation_name(job->header.operation),
             is_collective ? "; to go on, call gw_shrink on every rank" : "");
    for (unsigned i = 0; i < job->lanes; i++)
        gw_progress_call(bundle->comm->lanes[i], interrupt_on_lane, &interruption);
    if (is_collective)
        gw_control_abort(bundle->comm, bundle->sequence, interruption.error, interruption.text);
}

static void tick_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    struct gw_channel *channel = argument;
    channel->part.ticks++;
}

/*
 * Starts the first lane's part, and returns when all are done or the last tick has come. False if
 * it was interrupted.
 */
static bool keep_time(const struct gw_bundle *bundle, const struct gw_job *job)
{
    struct gw_task *task = &bundle->channels[0]->part.task;
    struct gw_timeout timeout = {.deadline = gw_now() + job->tick, .interruptible = true};
    for (unsigned ticks = 0, busy = 0; ticks < GW_TICKS && busy < job->lanes; task = NULL) {
        struct gw_channel *channel = bundle->channels[busy];
        if (gw_progress_wait(channel->lane, task, &channel->part.done, &timeout)) {
            busy++;
            continue;
        }
        if (timeout.interrupted)
            return false;
        ticks++;
        timeout.deadline += job->tick;
        for (unsigned i = busy; i < job->lanes; i++)
            gw_progress_call(bundle->comm->lanes[i], tick_on_lane, bundle->channels[i]);
    }
    return true;
}

int gw_interrupted_in(unsigned operation)
{
    return gw_fail(-EINTR, "%s was interrupted", gw_operation_name(operation));
}

int gw_bundle_run(struct gw_bundle *bundle, struct gw_job *job)
{
    job->header.kind = GW_FRAME_SHARD;
    job->header.sequence = ++bundle->sequence;
    gw_add(&bundle->started, 1);
    /* The job still runs, to fail as one that was interrupted a moment later would. */
    bool interrupted = gw_is_interrupted();
    if (interrupted)
        interrupt(bundle, job);
    for (unsigned i = 0; i < job->lanes; i++) {
        struct gw_part *part = &bundle->channels[i]->part;
        part->task.run = gw_part_start;
        part->next_job = job;
        atomic_store_explicit(&part->done, false, memory_order_relaxed);
        if (i > 0)
            gw_progress_post(bundle->comm->lanes[i], &part->task);
    }

    struct gw_timeout timeout = {.span = bundle->comm->op_timeout, .interruptible = true};
    timeout.interrupted = job->tick && !keep_time(bundle, job);
    const struct gw_part *failed = NULL;
    struct lateness lateness;
    lateness.is_traced = false;
    for (unsigned i = 0; i < job->lanes; i++) {
        struct gw_channel *channel = bundle->channels[i];
        struct gw_part *part = &channel->part;
        if (!gw_progress_wait(channel->lane, i == 0 && !job->tick ? &part->task : NULL, &part->done,
                              &timeout)) {
            if (timeout.interrupted && !interrupted)
                interrupt(bundle, job);
            interrupted |= timeout.interrupted;
            bring_to_an_end(channel, &lateness);
        }
        /* After -EDOM more rounds may follow, so any other failure matters more. */
        if (part->error && (!failed || failed->error == -EDOM))
            failed = part;
    }
    if (interrupted)
        return gw_interrupted_in(job->header.operation);
    if (!failed) {
        gw_bundle_count_success(bundle);
        return 0;
    }
    return gw_fail(failed->error, "%s failed: %s", gw_operation_name(job->header.operation),
                   failed->text);
}
