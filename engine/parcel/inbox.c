/*
 * An inbox keeps one borrowing receive open for each sender, and serves those that have finished in
 * turn. Whatever takes a lane runs as the first lane's owner, while the caller waits.
 */
#include <stdio.h>
#include <stdlib.h>

#include "engine/parcel/arrays.h"
#include "engine/parcel/box.h"

#define CALL "gw_inbox_next"

enum {
    SENDERS_NAMED_MAX = 8
};

struct sender {
    int rank;
    uint32_t incarnation;
    gw_request *request;
    bool gone; /* that life, as the caller has been told */
    /* The mark with which it has ended `epoch`, while some other sender has not; or NULL. */
    const void *mark;
    uint64_t epoch;
    /* While the inbox closes. */
    struct gw_letter *fetched;
    int fetch_error;
};

struct gw_inbox {
    struct gw_box box;
    struct sender *senders; /* one for each neighbour */
    size_t sender_count, turn;
    struct sender **by_rank;
    bool has_ended; /* `epoch` */
    uint64_t epoch;
    const void *refused; /* a message that was no parcel */
};

static const gw_delivery nothing = {.sender = GW_ANY_PEER, .type = ""};

static gw_comm *comm_of(const gw_inbox *inbox)
{
    return inbox->box.subscriber.comm;
}

/* ---- On the lane ---- */

/* Its latest life. NULL when memory has run out. */
static struct gw_peer *peer_of(struct gw_lane *lane, const gw_inbox *inbox,
                               const struct sender *sender)
{
    return gw_peer_in(lane, comm_of(inbox), gw_world_rank(comm_of(inbox), sender->rank));
}

/* Without memory nothing is started, and the next look tries again. */
static void fetch(struct gw_lane *lane, gw_inbox *inbox, struct sender *sender)
{
    gw_comm *comm = comm_of(inbox);
    const struct gw_peer *peer = peer_of(lane, inbox, sender);
    if (!peer || peer->incarnation != sender->incarnation ||
        !(sender->request = gw_request_take(comm->world->requests, comm)))
        return;
    gw_request_prepare(sender->request, comm,
                       &(struct gw_order){GW_BORROW, sender->rank, inbox->box.tag, NULL, 0});
    sender->request->subscriber = &inbox->box.subscriber;
    sender->request->boxed = true;
    gw_receive_start(lane, &sender->request->task);
}

struct search {
    gw_inbox *inbox;
    struct sender *only; /* or NULL */
    gw_delivery *delivery;
    struct sender *found;
    int error;
};

static void note_departure(struct gw_lane *lane, struct search *search, struct sender *sender,
                           struct gw_peer *peer)
{
    const struct gw_circle *circle =
        gw_circle_find(gw_mailbox_of(lane), comm_of(search->inbox)->context);
    bool closed = circle->ranks[peer->rank].left ||
                  gw_peer_as_of(peer, sender->incarnation)->presence == GW_LEFT;
    search->delivery->event = closed ? GW_EVENT_CLOSED : GW_EVENT_DIED;
    sender->gone = true;
}

/* Smaller parcels can overtake one that is under way, and must not outlive it. */
static void drop_with_all_behind(struct gw_letter *lost)
{
    GW_LIST_EACH (at, &lost->from->letters) {
        struct gw_letter *letter = GW_CONTAINER(at, struct gw_letter, in_sender);
        if (letter->circle == lost->circle && letter->tag == lost->tag &&
            letter->arrival > lost->arrival)
            gw_letter_free(letter);
    }
    gw_letter_free(lost);
}

static void drop_unfetched(struct gw_letter *letter, int error)
{
    if (error == -ECONNRESET)
        drop_with_all_behind(letter);
    else
        gw_letter_free(letter);
}

static void collect(struct gw_lane *lane, struct search *search, struct sender *sender,
                    struct gw_peer *peer)
{
    gw_request *request = sender->request;
    if (!request->error) {
        search->delivery->message = request->data;
        search->delivery->bytes = request->status.bytes;
    } else if (request->letter) {
        drop_unfetched(request->letter, request->error);
    }
    if (request->error == -ECONNRESET)
        note_departure(lane, search, sender, peer);
    else
        search->error = request->error;
    gw_request_give(request);
    sender->request = NULL;
    if (!sender->gone && !search->error)
        fetch(lane, search->inbox, sender);
}

/* Returns whether this sender had an event, or an error. */
static bool look_at(struct gw_lane *lane, struct search *search, struct sender *sender)
{
    if (sender->mark || (sender->request && !gw_request_is_done(sender->request)))
        return false;
    struct gw_peer *peer = peer_of(lane, search->inbox, sender);
    bool has_rejoined = peer && peer->incarnation != sender->incarnation;
    if (sender->gone) {
        if (!has_rejoined)
            return false;
        *sender = (struct sender){.rank = sender->rank, .incarnation = peer->incarnation};
        search->delivery->event = GW_EVENT_REJOINED;
        fetch(lane, search->inbox, sender);
        return true;
    }
    if (!sender->request)
        fetch(lane, search->inbox, sender);
    if (!sender->request && has_rejoined)
        note_departure(lane, search, sender, peer);
    else if (!sender->request || !peer)
        search->error = -ENOMEM;
    else if (gw_request_is_done(sender->request))
        collect(lane, search, sender, peer);
    else
        return false;
    return true;
}

static void search_on_lane(struct gw_lane *lane, void *argument)
{
    struct search *search = argument;
    gw_inbox *inbox = search->inbox;
    /* Or one sender's backlog would be served while the others' parcels wait in the driver. */
    gw_lane_poll(lane);
    /* An exchange, so that whatever gave the news that it clears is seen below. */
    atomic_exchange(&inbox->box.subscriber.news, false);
    if (search->only) {
        search->found = look_at(lane, search, search->only) ? search->only : NULL;
        return;
    }
    for (size_t i = 0; i < inbox->sender_count && !search->found; i++) {
        struct sender *sender = &inbox->senders[inbox->turn];
        inbox->turn = (inbox->turn + 1) % inbox->sender_count;
        search->found = look_at(lane, search, sender) ? sender : NULL;
    }
}

/* ---- The next event ---- */

enum {
    GO_ON = 1 /* neither an event nor an error */
};

static int unpack(gw_inbox *inbox, struct sender *sender, gw_delivery *delivery)
{
    gw_comm *comm = comm_of(inbox);
    struct gw_manifest manifest;
    const char *flaw = gw_manifest_read(delivery->message, delivery->bytes, &manifest);
    if (flaw) {
        inbox->refused = delivery->message;
        return gw_fail(-EBADMSG,
                       "the message from rank %d with tag %u %s; keep that tag for outboxes, and "
                       "run the same version of gradwire on all ranks",
                       gw_world_rank(comm, sender->rank), inbox->box.tag, flaw);
    }
    if (manifest.kind == GW_MANIFEST_END_MARK) {
        sender->epoch = manifest.round;
        if (!inbox->has_ended || manifest.round > inbox->epoch)
            sender->mark = delivery->message;
        else
            gw_release(comm, delivery->message);
        return GO_ON;
    }
    gw_meter_saved(comm, sender->rank, GW_RECEIVED, delivery->bytes,
                   gw_arrays_raw_bytes(delivery->message, delivery->bytes, manifest.item_count));
    delivery->type = manifest.type;
    delivery->round = manifest.round;
    delivery->array_count = manifest.item_count;
    delivery->comm = comm;
    return 0;
}

static int deliver(const struct search *search)
{
    gw_inbox *inbox = search->inbox;
    struct sender *sender = search->found;
    search->delivery->sender = sender->rank;
    search->delivery->incarnation = sender->incarnation;
    if (search->error)
        return gw_fail(search->error, "fetching a parcel from rank %d with tag %u failed; %s",
                       gw_world_rank(comm_of(inbox), sender->rank), inbox->box.tag,
                       search->error == -ENOMEM ? "give this rank more memory"
                                                : "run the same version of gradwire on all ranks");
    return search->delivery->message ? unpack(inbox, sender, search->delivery) : 0;
}

/* The next after `previous`, or the first, whose parcels may still come; or NULL. */
static const struct sender *awaited_after(const gw_inbox *inbox, const struct sender *previous)
{
    const struct sender *at = previous ? previous + 1 : inbox->senders;
    for (; at < inbox->senders + inbox->sender_count; at++)
        if (!at->gone && !at->mark)
            return at;
    return NULL;
}

/* Once no sender is awaited. One whose mark is for a later epoch has ended that one too. */
static bool end_epoch(gw_inbox *inbox, gw_delivery *delivery)
{
    const struct sender *earliest = NULL;
    for (const struct sender *at = inbox->senders; at < inbox->senders + inbox->sender_count; at++)
        if (at->mark && (!earliest || at->epoch < earliest->epoch))
            earliest = at;
    if (!earliest)
        return false;
    inbox->has_ended = true;
    inbox->epoch = delivery->round = earliest->epoch;
    delivery->event = GW_EVENT_EPOCH_END;
    for (struct sender *at = inbox->senders; at < inbox->senders + inbox->sender_count; at++) {
        if (at->mark && at->epoch <= inbox->epoch) {
            gw_release(comm_of(inbox), at->mark);
            at->mark = NULL;
        }
    }
    return true;
}

static int nobody_sends(const gw_inbox *inbox, const struct sender *only)
{
    const gw_comm *comm = comm_of(inbox);
    if (inbox->sender_count == 0)
        return gw_fail(-ECONNRESET,
                       "the inbox with tag %u has no senders; list some in its options",
                       inbox->box.tag);
    int rank = only ? only->rank : inbox->senders[0].rank;
    gw_member_status member = {0};
    gw_member(comm, rank, &member);
    return gw_fail(-ECONNRESET, "no more parcels with tag %u can come: %srank %d %s",
                   inbox->box.tag, only ? "" : "every sender has gone, and ",
                   gw_world_rank(comm, rank),
                   member.state != GW_RANK_PRESENT ? member.reason : "has closed its communicator");
}

/* After a search that found nothing. */
static int conclude(const struct search *search)
{
    gw_inbox *inbox = search->inbox;
    const struct sender *only = search->only;
    if (only && only->mark)
        return gw_fail(-ENOMSG,
                       "rank %d has ended epoch %llu; take from GW_ANY_PEER until all senders have",
                       gw_world_rank(comm_of(inbox), only->rank), (unsigned long long)only->epoch);
    if (only ? !only->gone : awaited_after(inbox, NULL) != NULL)
        return GO_ON;
    if (!only && end_epoch(inbox, search->delivery))
        return 0;
    bool may_return = inbox->box.options.awaits_rejoin && inbox->sender_count > 0;
    return may_return ? GO_ON : nobody_sends(inbox, only);
}

static int fail_after_waiting(const gw_inbox *inbox, const struct gw_timeout *limit,
                              const char *from, const char *remedy)
{
    return gw_fail(-ETIMEDOUT, "no parcel with tag %u came within %g s from %s; check that %s%s",
                   inbox->box.tag, gw_seconds(limit->span), from, remedy,
                   gw_box_timeout_hint(&inbox->box, limit));
}

/* Of several senders, which the program really waits for is not known. So no chain is followed. */
static int all_are_silent(const gw_inbox *inbox, const struct gw_timeout *limit)
{
    char names[24 * (SENDERS_NAMED_MAX + 1)] = "";
    size_t used = 0, count = 0;
    for (const struct sender *at = NULL; (at = awaited_after(inbox, at)); count++)
        if (count < SENDERS_NAMED_MAX)
            used += (size_t)snprintf(names + used, sizeof names - used, "%srank %d",
                                     count ? ", " : "", gw_world_rank(comm_of(inbox), at->rank));
    if (count > SENDERS_NAMED_MAX)
        snprintf(names + used, sizeof names - used, " or %zu more", count - SENDERS_NAMED_MAX);
    return count
               ? fail_after_waiting(inbox, limit, names, "they send")
               : fail_after_waiting(inbox, limit, "any rank, as all have gone", "one is restarted");
}

/* Returns once there may be an event. */
static int await_news(gw_inbox *inbox, const struct sender *only, struct gw_timeout *limit)
{
    const struct sender *sole = only ? only : awaited_after(inbox, NULL);
    if (!only && sole && awaited_after(inbox, sole))
        sole = NULL;
    struct gw_vigil vigil = gw_box_vigil(&inbox->box, CALL, sole ? sole->rank : GW_ANY_PEER);
    int error = gw_vigil_keep(&vigil, &inbox->box.subscriber.news, limit);
    if (error != -ETIMEDOUT)
        return error ? gw_box_interrupted(&inbox->box, CALL) : 0;
    return sole ? fail_after_waiting(inbox, limit, vigil.chain.text,
                                     sole->gone ? "it is restarted" : "it sends")
                : all_are_silent(inbox, limit);
}

static int wait_for_event(gw_inbox *inbox, struct sender *only, struct gw_timeout *limit,
                          gw_delivery *delivery)
{
    struct gw_lane *lane = comm_of(inbox)->lanes[0];
    for (;;) {
        *delivery = nothing;
        /* Or else a loop whose parcels are always ready would never notice. */
        if (limit->interruptible && gw_is_interrupted())
            return gw_box_interrupted(&inbox->box, CALL);
        struct search search = {.inbox = inbox, .only = only, .delivery = delivery};
        gw_progress_call(lane, search_on_lane, &search);
        int result = search.found ? deliver(&search) : conclude(&search);
        if (result != GO_ON)
            return result;
        if (!search.found && (result = await_news(inbox, only, limit)))
            return result;
    }
}

static void release_refused(gw_inbox *inbox)
{
    if (inbox->refused)
        gw_release(comm_of(inbox), inbox->refused);
    inbox->refused = NULL;
}

int gw_inbox_next(gw_inbox *inbox, int peer, double timeout, gw_delivery *delivery)
{
    if (!delivery)
        return gw_fail(-EINVAL, "gw_inbox_next needs a place for the delivery, not NULL");
    *delivery = nothing;
    struct gw_timeout limit;
    int error = gw_box_check(inbox ? &inbox->box : NULL, timeout, &limit);
    if (error || !inbox)
        return error;
    struct sender *only = peer >= 0 && peer < comm_of(inbox)->size ? inbox->by_rank[peer] : NULL;
    if (!only && peer != GW_ANY_PEER)
        return gw_fail(-EINVAL, "this inbox does not hear rank %d; list that in its options", peer);
    release_refused(inbox);
    return wait_for_event(inbox, only, &limit, delivery);
}

void gw_delivery_release(gw_delivery *delivery)
{
    if (!delivery || !delivery->comm)
        return;
    gw_release(delivery->comm, delivery->message);
    *delivery = nothing;
}

/* ---- Opening and closing ---- */

/* A cancelled receive keeps the letter that it has now, unless it ends as cancelled. */
static void cancel_on_lane(struct gw_lane *lane, void *argument)
{
    (void)lane;
    gw_inbox *inbox = argument;
    for (struct sender *at = inbox->senders; at < inbox->senders + inbox->sender_count; at++) {
        if (at->request && !gw_request_is_done(at->request))
            gw_receive_cancel(at->request);
        at->fetched = at->request ? at->request->letter : NULL;
    }
}

static void put_back(struct gw_letter *letter, const struct gw_peer *latest_life)
{
    if (letter->from->peer == latest_life)
        gw_receive_put_back(letter);
    else
        gw_letter_free(letter);
}

static void put_back_on_lane(struct gw_lane *lane, void *argument)
{
    gw_inbox *inbox = argument;
    for (struct sender *at = inbox->senders; at < inbox->senders + inbox->sender_count; at++) {
        if (at->mark)
            put_back((void *)((const uint8_t *)at->mark - GW_BLOCK_HEAD), peer_of(lane, inbox, at));
        if (at->fetched && !at->fetch_error)
            put_back(at->fetched, peer_of(lane, inbox, at));
        else if (at->fetched && at->fetch_error != -ECANCELED)
            drop_unfetched(at->fetched, at->fetch_error);
    }
}

static void stop_fetching(gw_inbox *inbox)
{
    struct gw_lane *lane = comm_of(inbox)->lanes[0];
    release_refused(inbox);
    gw_progress_call(lane, cancel_on_lane, inbox);
    for (struct sender *at = inbox->senders; at < inbox->senders + inbox->sender_count; at++)
        at->fetch_error = at->request ? gw_box_cancel(&at->request) : 0;
    gw_progress_call(lane, put_back_on_lane, inbox);
}

void gw_inbox_close(gw_inbox *inbox)
{
    if (!inbox)
        return;
    if (gw_box_is_attached(&inbox->box) && inbox->sender_count > 0)
        stop_fetching(inbox);
    gw_box_close(&inbox->box);
    free(inbox->by_rank);
    free(inbox->senders);
    free(inbox);
}

static void start_on_lane(struct gw_lane *lane, void *argument)
{
    gw_inbox *inbox = argument;
    for (size_t i = 0; i < inbox->box.neighbour_count; i++) {
        struct sender *sender = &inbox->senders[inbox->sender_count++];
        sender->rank = inbox->box.neighbours[i];
        inbox->by_rank[sender->rank] = sender;
        const struct gw_peer *peer = peer_of(lane, inbox, sender);
        sender->incarnation = peer ? peer->incarnation : 0;
        fetch(lane, inbox, sender);
    }
}

static int start(gw_inbox *inbox)
{
    gw_comm *comm = comm_of(inbox);
    inbox->senders = calloc(inbox->box.neighbour_count + 1, sizeof *inbox->senders);
    inbox->by_rank = calloc((size_t)comm->size, sizeof *inbox->by_rank);
    if (!inbox->senders || !inbox->by_rank)
        return gw_fail_system(ENOMEM, "open an inbox");
    gw_progress_call(comm->lanes[0], start_on_lane, inbox);
    return 0;
}

int gw_inbox_open(gw_comm *comm, uint32_t tag, const gw_box_options *options, gw_inbox **inbox)
{
    if (!inbox)
        return gw_fail(-EINVAL, "gw_inbox_open needs a place for the inbox, not NULL");
    *inbox = NULL;
    gw_inbox *made = calloc(1, sizeof *made);
    if (!made)
        return gw_fail_system(ENOMEM, "open an inbox");
    int error = gw_box_open(&made->box, comm, tag, options, GW_SOURCES);
    if (error || (error = start(made)))
        gw_inbox_close(made);
    else
        *inbox = made;
    return error;
}
