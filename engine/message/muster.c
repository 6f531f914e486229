/* What every member does in a muster. leader.c has what only the leader does. */
#include "engine/message/muster.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static struct gw_muster *muster_named(const struct gw_lane *lane, uint64_t name)
{
    GW_LIST_EACH (at, &gw_mailbox_of(lane)->musters)
        if (GW_CONTAINER(at, struct gw_muster, in_mailbox)->name == name)
            return GW_CONTAINER(at, struct gw_muster, in_mailbox);
    return NULL;
}

static bool leads(const struct gw_muster *muster)
{
    return muster->leader->rank == muster->vigil.comm->world->rank;
}

void gw_muster_fail(struct gw_muster *muster, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(muster->text, sizeof muster->text, format, arguments);
    va_end(arguments);
    muster->error = error;
    muster->is_over = true;
}

bool gw_muster_loses(struct gw_lane *lane, struct gw_muster *muster,
                     const struct gw_recruit *member)
{
    struct gw_peer *peer = atomic_load_explicit(&lane->peers[member->rank], memory_order_relaxed);
    if (!peer || member->rank == lane->comm->rank)
        return false;
    peer = gw_peer_as_of(peer, member->incarnation);
    if (peer->presence != GW_PRESENT)
        gw_muster_fail(muster, -ECONNRESET, "%s", peer->fate);
    else if (gw_circle_find(gw_mailbox_of(lane), muster->vigil.comm->context)
                 ->ranks[peer->rank]
                 .left)
        gw_muster_fail(muster, -ECONNRESET, "rank %d has closed its communicator", peer->rank);
    return muster->is_over;
}

/* ---- A member that does not lead ---- */

static void tell_leader(struct gw_lane *lane, struct gw_muster *muster, enum gw_muster_word word)
{
    struct gw_peer *peer = gw_peer_of(lane, muster->leader->rank);
    struct gw_header header = {.kind = GW_FRAME_MUSTER,
                               .channel = muster->context,
                               .argument = word,
                               .credit = (uint32_t)-muster->open_error,
                               .flow = GW_MUSTER_TO_LEADER,
                               .total = muster->name,
                               .offset = muster->ticket};
    if (peer)
        gw_peer_send(gw_peer_as_of(peer, muster->leader->incarnation), &header, &muster->terms,
                     sizeof muster->terms, NULL);
    else
        gw_muster_fail(muster, -ENOMEM, "rank %d ran out of memory; give it more",
                       lane->comm->rank);
}

static void answer(struct gw_lane *lane, struct gw_muster *muster, enum gw_muster_word word)
{
    muster->stage = word;
    muster->heard.argument = GW_MUSTER_APPLY;
    tell_leader(lane, muster, word);
}

static void follow(struct gw_lane *lane, struct gw_muster *muster)
{
    const struct gw_header *heard = &muster->heard;
    bool is_open = muster->opened && muster->opened == heard->channel && !muster->open_error;
    if (heard->argument == GW_MUSTER_FAILED) {
        int error = -(int)heard->credit;
        gw_muster_fail(muster, error == -EPROTO || error == -ETIMEDOUT ? error : -ECONNRESET, "%s",
                       muster->heard_text);
    } else if (heard->argument == GW_MUSTER_MADE && is_open) {
        muster->is_over = true;
    } else if (heard->argument == GW_MUSTER_CONFIRM && is_open) {
        answer(lane, muster, GW_MUSTER_CONFIRM);
    } else if (heard->argument == GW_MUSTER_OPEN) {
        muster->context = heard->channel;
        if (muster->opened == muster->context)
            answer(lane, muster, GW_MUSTER_OPEN);
    }
    /* Once it has confirmed, a quicker member may have got the group and be done with the job. */
    for (int i = 0; i < muster->count && !muster->is_over; i++)
        if (!gw_muster_has_promised(muster) || &muster->members[i] == muster->leader)
            gw_muster_loses(lane, muster, &muster->members[i]);
}

/* ---- Frames ---- */

static void hear_leader(struct gw_peer *peer, const struct gw_header *header,
                        const struct gw_rx *frame)
{
    struct gw_muster *muster = muster_named(peer->lane, header->total);
    if (!muster || muster->ticket != header->offset || muster->leader->rank != peer->rank)
        return;
    muster->heard = *header;
    if (frame->bytes > 0)
        memcpy(muster->heard_text, frame->payload, frame->bytes);
    muster->heard_text[frame->bytes] = '\0';
    gw_make_printable(muster->heard_text);
}

bool gw_muster_deliver(struct gw_correspondent *from, const struct gw_header *header,
                       const struct gw_rx *frame)
{
    uint64_t terms;
    bool is_to_leader = header->flow == GW_MUSTER_TO_LEADER;
    if (header->argument >= GW_MUSTER_WORDS || header->credit > 4095 ||
        (is_to_leader ? frame->bytes != sizeof terms : frame->bytes >= GW_ERROR_TEXT_MAX))
        return gw_peer_reject(from->peer, "a malformed word about a new group");
    if (is_to_leader) {
        memcpy(&terms, frame->payload, sizeof terms);
        gw_application_deliver(from, header, terms);
    } else {
        hear_leader(from->peer, header, frame);
    }
    gw_musters_wake(from->peer->lane);
    return false;
}

void gw_musters_wake(struct gw_lane *lane)
{
    GW_LIST_EACH (at, &gw_mailbox_of(lane)->musters)
        gw_complete(lane, &GW_CONTAINER(at, struct gw_muster, in_mailbox)->news);
}

/* ---- The calling thread ---- */

static void begin_on_lane(struct gw_lane *lane, void *argument)
{
    struct gw_muster *muster = argument;
    if (muster_named(lane, muster->name))
        return;
    muster->ticket = ++gw_mailbox_of(lane)->musters_begun;
    gw_list_append(&gw_mailbox_of(lane)->musters, &muster->in_mailbox);
    if (!leads(muster))
        tell_leader(lane, muster, GW_MUSTER_APPLY);
}

bool gw_muster_begin(struct gw_muster *muster)
{
    muster->leader = &muster->members[0];
    for (int i = 1; i < muster->count; i++)
        if (muster->members[i].rank < muster->leader->rank)
            muster->leader = &muster->members[i];
    muster->vigil.deed.peer = leads(muster) ? GW_NOBODY : muster->leader->rank;
    gw_progress_call(muster->vigil.comm->lanes[0], begin_on_lane, muster);
    return muster->ticket != 0;
}

static void step_on_lane(struct gw_lane *lane, void *argument)
{
    struct gw_muster *muster = argument;
    atomic_store_explicit(&muster->news, false, memory_order_relaxed);
    if (leads(muster))
        gw_leader_step(lane, muster);
    else if (!muster->is_over)
        follow(lane, muster);
}

void gw_muster_step(struct gw_muster *muster)
{
    gw_progress_call(muster->vigil.comm->lanes[0], step_on_lane, muster);
}

void gw_muster_time_out(struct gw_muster *muster, uint64_t span)
{
    char others[128] = "";
    if (leads(muster))
        gw_leader_list_absent(muster, others, sizeof others);
    gw_muster_fail(muster, -ETIMEDOUT,
                   "rank %d waited %g s for %s%s; make the same groups in the same order on all "
                   "their members, or allow a longer timeout",
                   muster->vigil.comm->world->rank, gw_seconds(span), muster->vigil.chain.text,
                   others);
}

/* A leader that was interrupted leaves the applications standing, for its next call. */
static void end_on_lane(struct gw_lane *lane, void *argument)
{
    struct gw_muster *muster = argument;
    gw_list_remove(&muster->in_mailbox);
    if (leads(muster) && muster->is_over)
        gw_leader_announce(lane, muster);
    else if (!leads(muster) && (muster->error || !muster->is_over))
        tell_leader(lane, muster, GW_MUSTER_FAILED);
}

void gw_muster_end(struct gw_muster *muster)
{
    gw_progress_call(muster->vigil.comm->lanes[0], end_on_lane, muster);
}
