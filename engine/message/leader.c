/* Leading a muster, and the applications that wait for it. */
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/message/muster.h"

/* A peer's call that waits for this rank. */
struct application {
    struct gw_list in_sender;
    uint64_t name, ticket, terms;
    uint32_t invited_to; /* the context that it was last asked to open */
    /* Its last answer. */
    enum gw_muster_word word;
    uint32_t context;
    int error;
};

static struct application *find(struct gw_correspondent *from, uint64_t name)
{
    GW_LIST_EACH (at, &from->applications)
        if (GW_CONTAINER(at, struct application, in_sender)->name == name)
            return GW_CONTAINER(at, struct application, in_sender);
    return NULL;
}

static void drop(struct gw_correspondent *from, struct application *application)
{
    gw_list_remove(&application->in_sender);
    from->application_count--;
    free(application);
}

void gw_applications_free(struct gw_correspondent *from)
{
    for (struct gw_list *node; (node = gw_list_pop(&from->applications));)
        free(GW_CONTAINER(node, struct application, in_sender));
    from->application_count = 0;
}

static void file(struct gw_correspondent *from, const struct gw_header *header, uint64_t terms)
{
    if (from->application_count >= GW_APPLICATIONS_MAX) {
        gw_peer_reject(from->peer, "too many applications for new groups");
        return;
    }
    struct application *application = malloc(sizeof *application);
    if (!application) {
        gw_peer_out_of_memory(from->peer);
        return;
    }
    *application =
        (struct application){.name = header->total, .ticket = header->offset, .terms = terms};
    gw_list_append(&from->applications, &application->in_sender);
    from->application_count++;
}

void gw_application_deliver(struct gw_correspondent *from, const struct gw_header *header,
                            uint64_t terms)
{
    struct application *application = find(from, header->total);
    if (application &&
        (header->argument == GW_MUSTER_APPLY || header->argument == GW_MUSTER_FAILED)) {
        drop(from, application);
    } else if (application) {
        application->word = header->argument;
        application->context = header->channel;
        application->error = -(int)header->credit;
    }
    if (header->argument == GW_MUSTER_APPLY)
        file(from, header, terms);
}

/* ---- Leading ---- */

/* NULL if nothing has come from that life of the member, as from the leader itself. */
static struct gw_correspondent *sender_of(const struct gw_lane *lane,
                                          const struct gw_recruit *member)
{
    struct gw_peer *peer = atomic_load_explicit(&lane->peers[member->rank], memory_order_relaxed);
    return peer ? gw_peer_as_of(peer, member->incarnation)->service_state[GW_SERVICE_MESSAGES]
                : NULL;
}

static struct application *application_of(const struct gw_lane *lane,
                                          const struct gw_muster *muster, int member)
{
    struct gw_correspondent *from = sender_of(lane, &muster->members[member]);
    return from ? find(from, muster->name) : NULL;
}

static void tell_all(struct gw_lane *lane, const struct gw_muster *muster, enum gw_muster_word word)
{
    for (int i = 0; i < muster->count; i++) {
        struct application *application = application_of(lane, muster, i);
        /* A member may have given up and applied again since the leader's last step. */
        if (!application || (word == GW_MUSTER_MADE && application->invited_to != muster->context))
            continue;
        struct gw_correspondent *to = sender_of(lane, &muster->members[i]);
        struct gw_header header = {.kind = GW_FRAME_MUSTER,
                                   .channel = muster->context,
                                   .argument = word,
                                   .credit = (uint32_t)-muster->error,
                                   .flow = GW_MUSTER_FROM_LEADER,
                                   .total = muster->name,
                                   .offset = application->ticket};
        gw_peer_send(to->peer, &header, muster->text, strlen(muster->text), NULL);
        application->invited_to = muster->context;
        if (muster->is_over)
            drop(to, application);
    }
}

void gw_leader_announce(struct gw_lane *lane, const struct gw_muster *muster)
{
    tell_all(lane, muster, muster->error ? GW_MUSTER_FAILED : GW_MUSTER_MADE);
}

/* A member that has given up may have closed the context to the others, so all start afresh. */
static void count_heads(struct gw_lane *lane, struct gw_muster *muster)
{
    for (int i = 0; i < muster->count && !muster->is_over; i++) {
        struct gw_recruit *member = &muster->members[i];
        if (member == muster->leader || gw_muster_loses(lane, muster, member))
            continue;
        const struct application *application = application_of(lane, muster, i);
        member->has_come |= application != NULL;
        if (!application || application->invited_to != muster->context)
            muster->stage = GW_MUSTER_APPLY;
        /* Only a link tells of a member that has closed. */
        struct gw_peer *peer = gw_peer_of(lane, member->rank);
        if (peer)
            gw_peer_want(peer);
    }
}

/* One that has never come goes first, since others may have given up because of it. */
static int awaited(const struct gw_lane *lane, const struct gw_muster *muster)
{
    int rank = GW_NOBODY;
    for (int i = 0; i < muster->count; i++) {
        if (&muster->members[i] == muster->leader)
            continue;
        if (!muster->members[i].has_come)
            return muster->members[i].rank;
        const struct application *application = application_of(lane, muster, i);
        if (!application ||
            (muster->stage != GW_MUSTER_APPLY &&
             (application->word != muster->stage || application->context != muster->context)))
            rank = muster->members[i].rank;
    }
    return rank;
}

/* Only answers are judged: an application alone may be of a call that is being withdrawn. */
static bool all_have_opened(const struct gw_lane *lane, struct gw_muster *muster)
{
    bool is_taken = false;
    for (int i = 0; i < muster->count && !muster->is_over; i++) {
        const struct application *application = application_of(lane, muster, i);
        int rank = muster->members[i].rank;
        int error = application ? application->error : muster->open_error;
        is_taken |= error == -EEXIST;
        if (application && application->terms != muster->terms)
            gw_muster_fail(muster, -EPROTO,
                           "rank %d lists other members than rank %d, or in another order; pass "
                           "the same list on all of them, and give other groups other names",
                           rank, lane->comm->rank);
        else if (error && error != -EEXIST)
            gw_muster_fail(muster, error, "rank %d could not open the group: %s", rank,
                           strerror(-error));
    }
    return !is_taken && !muster->is_over;
}

static void ask(struct gw_lane *lane, struct gw_muster *muster, enum gw_muster_word word)
{
    /* Never that of an earlier group of the same name, whose frames and notices may linger. */
    if (word == GW_MUSTER_OPEN)
        muster->context = 1 + randombytes_uniform(UINT32_MAX);
    muster->stage = word;
    tell_all(lane, muster, word);
}

/*
 * Members confirm only after all have opened. So if one then gives up while the others get the
 * group, none of them misses its goodbye.
 */
void gw_leader_step(struct gw_lane *lane, struct gw_muster *muster)
{
    count_heads(lane, muster);
    while (!muster->is_over && muster->opened == muster->context &&
           (muster->vigil.deed.peer = awaited(lane, muster)) == GW_NOBODY) {
        if (muster->stage == GW_MUSTER_CONFIRM)
            muster->is_over = true;
        else if (muster->stage == GW_MUSTER_OPEN && all_have_opened(lane, muster))
            ask(lane, muster, GW_MUSTER_CONFIRM);
        else if (!muster->is_over)
            ask(lane, muster, GW_MUSTER_OPEN);
    }
}

void gw_leader_list_absent(const struct gw_muster *muster, char *text, size_t capacity)
{
    static const char longest[] = ", and for rank 2147483647 and more";
    size_t used = 0;
    for (int i = 0; i < muster->count; i++) {
        const struct gw_recruit *member = &muster->members[i];
        if (member->has_come || member == muster->leader || member->rank == muster->vigil.deed.peer)
            continue;
        if (used + sizeof longest > capacity) {
            snprintf(text + used, capacity - used, " and more");
            return;
        }
        used += (size_t)snprintf(text + used, capacity - used, ", %srank %d",
                                 used ? "" : "and for ", member->rank);
    }
}
