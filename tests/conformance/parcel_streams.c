/* Streams of parcels: epochs, turns, back-pressure, and senders that come and go. */
#include <signal.h>

#include "tests/conformance/cases.h"
#include "tests/support/membership.h"
#include "tests/support/parcels.h"

#define WAIT GW_DEFAULT_TIMEOUT
#define ANY GW_ANY_PEER
#define LONG_BYTES (32 * MIB)

enum {
    FIRST_STEP,
    SECOND_STEP,
    FENCE_TAG = PARCEL_TAG + 1,
};

/* Rank 0 hears all others, and they send to it alone. */
static gw_outbox *outbox_to_first(struct rank *r, unsigned window)
{
    gw_box_options options = GW_BOX_OPTIONS;
    options.peers = (int[]){0};
    options.peer_count = 1;
    options.window = window;
    gw_outbox *outbox;
    OK(gw_outbox_open(r->comm, PARCEL_TAG, &options, &outbox));
    return outbox;
}

/* Once the receiver is past it, all that the sender sent before has arrived or was announced. */
static void fence(struct rank *r, int sender)
{
    if (r->id == sender)
        SEND(r, 0, FENCE_TAG, 1, 0);
    if (r->id == 0)
        RECEIVE(r, sender, FENCE_TAG, 1, 0);
}

/* The fast sender is done with three epochs, and repeats a mark, before the slow one starts. */
static void stream_counts_end_marks_per_sender(struct rank *r)
{
    enum {
        FAST = 1,
        SLOW = 2
    };
    if (r->id > 0) {
        gw_outbox *outbox = outbox_to_first(r, 0);
        AWAIT(r, FIRST_STEP, r->id == SLOW);
        for (uint64_t epoch = 1; r->id == FAST && epoch <= 3; epoch++) {
            SHIP(r, outbox, 0, epoch, 100);
            OK(gw_outbox_end_epoch(outbox, epoch, WAIT));
            OK(gw_outbox_end_epoch(outbox, epoch, WAIT));
        }
        if (r->id == SLOW) {
            SHIP(r, outbox, 0, 1, LARGE_BYTES);
            OK(gw_outbox_end_epoch(outbox, 1, WAIT));
            OK(gw_outbox_end_epoch(outbox, 3, WAIT));
        }
        OK(gw_outbox_close(outbox, WAIT));
        fence(r, FAST);
        return;
    }
    gw_inbox *inbox = inbox_of(r);
    gw_delivery got;
    fence(r, FAST);
    TAKE(inbox, FAST, 1, 100);
    RETURNS(gw_inbox_next(inbox, ANY, 0, &got), -ETIMEDOUT);
    ERROR_NAMES_RANK(SLOW);
    RETURNS(gw_inbox_next(inbox, FAST, WAIT, &got), -ENOMSG);
    post(r, FIRST_STEP);
    TAKE(inbox, SLOW, 1, LARGE_BYTES);
    for (uint64_t epoch = 1; epoch <= 3; epoch++) {
        if (epoch > 1)
            TAKE(inbox, FAST, epoch, 100);
        EXPECT(inbox, ANY, GW_EVENT_EPOCH_END, ANY, epoch);
    }
    EXPECT(inbox, SLOW, GW_EVENT_CLOSED, SLOW, 0);
    EXPECT(inbox, ANY, GW_EVENT_CLOSED, FAST, 0);
    RETURNS(gw_inbox_next(inbox, ANY, WAIT, &got), -ECONNRESET);
    gw_inbox_close(inbox);
}

/* All of one sender's parcels arrive before any of the next one's. */
static void stream_serves_senders_in_turn(struct rank *r)
{
    enum {
        EACH = 50
    };
    gw_inbox *inbox = r->id == 0 ? inbox_of(r) : NULL;
    gw_outbox *outbox = outbox_to_first(r, 0);
    for (int sender = 1; sender < r->size; sender++) {
        for (uint64_t round = 0; r->id == sender && round < EACH; round++)
            SHIP(r, outbox, 0, round, 300);
        fence(r, sender);
        MEET(r);
    }
    for (uint64_t round = 0; inbox && round < EACH; round++)
        for (int sender = 1; sender < r->size; sender++)
            TAKE(inbox, sender, round, 300);
    gw_inbox_close(inbox);
    OK(gw_outbox_close(outbox, WAIT));
}

/* Rank 0 reads nothing until the sender is stuck. That holds up no other receiver or tag. */
static void stream_pushes_back(struct rank *r)
{
    enum {
        WINDOW = 3
    };
    size_t bytes = r->variant ? EAGER_BYTES - 512 : LARGE_BYTES;
    size_t most = WINDOW + (r->variant ? (BUDGET_BYTES + MIB) / bytes : 0);
    uint64_t sent = 0;
    if (r->id == 1) {
        gw_outbox *outbox = outbox_to_first(r, WINDOW);
        int result;
        while (!(result = ship(r, outbox, 0, sent, bytes, sent + 100 < most ? WAIT : 0.05)))
            CHECK(++sent <= most);
        EQUAL(result, -ETIMEDOUT);
        ERROR_NAMES_RANK(0);
        CHECK(sent >= WINDOW);
        OK(ship(r, outbox, 1, 0, 10, 0));
        post(r, FIRST_STEP);
        OK(gw_send(r->comm, 0, FENCE_TAG, &sent, sizeof sent));
        SHIP(r, outbox, 0, sent, 10);
        OK(gw_outbox_close(outbox, WAIT));
        return;
    }
    AWAIT(r, FIRST_STEP, 1);
    gw_inbox *inbox = inbox_of(r);
    OK(gw_recv(r->comm, 1, FENCE_TAG, &sent, sizeof sent, NULL));
    for (uint64_t round = 0; round <= sent; round++)
        TAKE(inbox, 1, round, round < sent ? bytes : 10);
    gw_inbox_close(inbox);
}

static size_t varied(uint64_t round)
{
    return round % 3 == 1 ? 4 * striped(LARGE_BYTES / 4) : round * 50;
}

static void stream_loses_nothing_between_inboxes(struct rank *r)
{
    enum {
        ROUNDS = 12
    };
    gw_outbox *outbox = outbox_to_first(r, 0);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        if (r->id == 1) {
            SHIP(r, outbox, 0, round, varied(round));
            continue;
        }
        gw_inbox_close(inbox_of(r));
        gw_inbox *inbox = inbox_of(r);
        TAKE(inbox, 1, round, varied(round));
        gw_inbox_close(inbox);
    }
    OK(gw_outbox_close(outbox, WAIT));
    MEET(r);

    /* What a closing outbox withdraws is never seen, not even the small parcel. */
    if (r->id == 1) {
        outbox = outbox_to_first(r, 0);
        SHIP(r, outbox, 0, 100, LARGE_BYTES);
        SHIP(r, outbox, 0, 101, 10);
        RETURNS(gw_outbox_close(outbox, 0), -ETIMEDOUT);
        ERROR_NAMES_RANK(0);
        outbox = outbox_to_first(r, 0);
        SHIP(r, outbox, 0, 102, 10);
        OK(gw_outbox_close(outbox, WAIT));
    }
    fence(r, 1);
    if (r->id == 0) {
        gw_inbox *inbox = inbox_of(r);
        TAKE(inbox, 1, 102, 10);
        gw_inbox_close(inbox);
    }
}

static void stream_keeps_end_marks_between_inboxes(struct rank *r)
{
    if (r->id > 0) {
        gw_outbox *outbox = outbox_to_first(r, 0);
        AWAIT(r, FIRST_STEP, r->id == 2);
        OK(gw_outbox_end_epoch(outbox, 4, WAIT));
        if (r->id == 1)
            SHIP(r, outbox, 0, 5, 10);
        OK(gw_outbox_close(outbox, WAIT));
        fence(r, 1);
        MEET(r);
        return;
    }
    gw_inbox *inbox = inbox_of(r);
    fence(r, 1);
    RETURNS(gw_inbox_next(inbox, 1, WAIT, &(gw_delivery){0}), -ENOMSG);
    gw_inbox_close(inbox);
    post(r, FIRST_STEP);
    inbox = inbox_of(r);
    EXPECT(inbox, ANY, GW_EVENT_EPOCH_END, ANY, 4);
    TAKE(inbox, 1, 5, 10);
    gw_inbox_close(inbox);

    MEET(r);
}

/* A small one overtakes it, unless this rank is too slow. */
static void die_amid_a_parcel(struct rank *r, gw_outbox *outbox)
{
    SHIP(r, outbox, 0, 0, LONG_BYTES);
    for (uint64_t sent = 0; sent < SLOT_BYTES;)
        OK(gw_counter(r->comm, "wire_bytes_sent", &sent));
    SHIP(r, outbox, 0, 1, 10);
    rank_die(r);
}

static void stream_leaves_no_gap_for_the_next_inbox(struct rank *r)
{
    if (r->id == 1)
        die_amid_a_parcel(r, outbox_to_first(r, 0));
    gw_inbox *inbox = inbox_of(r);
    gw_delivery got;
    OK(gw_inbox_next(inbox, 1, WAIT, &got));
    gw_inbox_close(inbox);
    inbox = inbox_of(r);
    if (got.event == GW_EVENT_PARCEL)
        UNPACK(got, LONG_BYTES);
    else
        EXPECT(inbox, 1, GW_EVENT_DIED, 1, 0);
    gw_inbox_close(inbox);
}

static void stream_keeps_the_mark_before_a_lost_parcel(struct rank *r)
{
    if (r->id == 1) {
        gw_outbox *outbox = outbox_to_first(r, 0);
        OK(gw_outbox_end_epoch(outbox, 0, WAIT));
        AWAIT(r, FIRST_STEP, 1);
        die_amid_a_parcel(r, outbox);
    }
    gw_inbox *inbox = inbox_of(r);
    RETURNS(gw_inbox_next(inbox, 1, WAIT, &(gw_delivery){0}), -ENOMSG);
    post(r, FIRST_STEP);
    AWAIT_MEMBER(r, 1, 0, GW_RANK_EXITED);
    gw_inbox_close(inbox);
    inbox = inbox_of(r);
    EXPECT(inbox, ANY, GW_EVENT_EPOCH_END, ANY, 0);
    gw_inbox_close(inbox);
}

/* The victim's large parcel dies with it, and so must the small one and the mark behind that. */
static void stream_goes_on_without_the_dead(struct rank *r)
{
    enum {
        VICTIM = 1,
        SURVIVOR = 2
    };
    gw_outbox *outbox = r->id == 0 ? outbox_of(r) : outbox_to_first(r, 0);
    gw_delivery got;
    if (r->id == VICTIM) {
        for (uint64_t round = 0; round < 4; round++)
            SHIP(r, outbox, 0, round, round == 2 ? LARGE_BYTES : 10);
        OK(gw_outbox_end_epoch(outbox, 0, WAIT));
        fence(r, VICTIM);
        AWAIT(r, FIRST_STEP, 1);
        rank_die(r);
    }
    gw_inbox *inbox = inbox_of(r);
    if (r->id == SURVIVOR) {
        OK(gw_outbox_end_epoch(outbox, 0, WAIT));
        for (uint64_t round = 1; round <= 2; round++) {
            got = EXPECT(inbox, 0, GW_EVENT_PARCEL, 0, round);
            UNPACK(got, LARGE_BYTES);
        }
    } else {
        SHIP(r, outbox, GW_ALL_NEIGHBOURS, 1, LARGE_BYTES);
        fence(r, VICTIM);
        post(r, FIRST_STEP);
        RETURNS(gw_outbox_flush(outbox, WAIT), -ECONNRESET);
        ERROR_NAMES_RANK(VICTIM);
        TAKE(inbox, VICTIM, 0, 10);
        TAKE(inbox, VICTIM, 1, 10);
        EXPECT(inbox, ANY, GW_EVENT_DIED, VICTIM, 0);
        EXPECT(inbox, ANY, GW_EVENT_EPOCH_END, ANY, 0);
        RETURNS(gw_inbox_next(inbox, VICTIM, WAIT, &got), -ECONNRESET);
        ERROR_NAMES_RANK(VICTIM);
        RETURNS(ship(r, outbox, GW_ALL_NEIGHBOURS, 2, LARGE_BYTES, WAIT), -ECONNRESET);
        ERROR_NAMES_RANK(VICTIM);
    }
    OK(gw_outbox_close(outbox, WAIT));
    gw_inbox_close(inbox);
    leave_together(r, 2);
}

/* A deadline holds although a parcel has been granted and does not come. */
static void stream_does_not_wait_for_a_stalled_parcel(struct rank *r)
{
    enum {
        STALLED = 1,
        OTHER = 2
    };
    if (r->id > 0) {
        gw_outbox *outbox = outbox_to_first(r, 0);
        SHIP(r, outbox, 0, 0, LARGE_BYTES);
        fence(r, STALLED);
        AWAIT(r, FIRST_STEP, 1);
        if (r->id == STALLED)
            EQUAL(raise(SIGSTOP), 0);
        OK(gw_outbox_close(outbox, WAIT));
        AWAIT(r, SECOND_STEP, 1);
        return;
    }
    fence(r, STALLED);
    post(r, FIRST_STEP);
    STEP(await_stopped(r, STALLED));
    gw_inbox *inbox = inbox_of(r);
    gw_delivery got;
    TAKE(inbox, OTHER, 0, LARGE_BYTES);
    RETURNS(gw_inbox_next(inbox, ANY, 0.02, &got), -ETIMEDOUT);
    EQUAL(kill(atomic_load(&r->board->seats[STALLED].pid), SIGCONT), 0);
    TAKE(inbox, STALLED, 0, LARGE_BYTES);
    post(r, SECOND_STEP);
    gw_inbox_close(inbox);
}

/* The receiver waits in the inbox through the first restart, and is away for the second. */
static void stream_takes_back_a_restarted_sender(struct rank *r)
{
    if (r->id == 1) {
        if (r->life > 0) {
            AWAIT(r, FIRST_STEP, 1);
            rank_open(r);
        }
        gw_outbox *outbox = outbox_to_first(r, 0);
        SHIP(r, outbox, 0, (uint64_t)r->life, LARGE_BYTES);
        OK(gw_outbox_close(outbox, WAIT));
        fence(r, 1);
        AWAIT(r, SECOND_STEP, (unsigned)r->life + 1);
        if (r->life < 2)
            rank_restart(r);
        return;
    }
    gw_box_options options = GW_BOX_OPTIONS;
    options.awaits_rejoin = 1;
    gw_inbox *inbox;
    gw_delivery got;
    OK(gw_inbox_open(r->comm, PARCEL_TAG, &options, &inbox));
    fence(r, 1);
    TAKE(inbox, 1, 0, LARGE_BYTES);
    post(r, SECOND_STEP);
    EQUAL(EXPECT(inbox, ANY, GW_EVENT_DIED, 1, 0).incarnation, 0);
    RETURNS(gw_inbox_next(inbox, ANY, 0, &got), -ETIMEDOUT);
    post(r, FIRST_STEP);
    EQUAL(EXPECT(inbox, ANY, GW_EVENT_REJOINED, 1, 0).incarnation, 1);

    fence(r, 1);
    post(r, SECOND_STEP);
    AWAIT_MEMBER(r, 1, 2, GW_RANK_PRESENT);
    got = EXPECT(inbox, ANY, GW_EVENT_PARCEL, 1, 1);
    EQUAL(got.incarnation, 1);
    UNPACK(got, LARGE_BYTES);
    EQUAL(EXPECT(inbox, ANY, GW_EVENT_DIED, 1, 0).incarnation, 1);
    EQUAL(EXPECT(inbox, 1, GW_EVENT_REJOINED, 1, 0).incarnation, 2);
    TAKE(inbox, 1, 2, LARGE_BYTES);
    fence(r, 1);
    post(r, SECOND_STEP);
    EXPECT(inbox, ANY, GW_EVENT_CLOSED, 1, 0);
    gw_inbox_close(inbox);
}

static void stream_awaits_no_restart_in_a_group(struct rank *r)
{
    gw_comm *group;
    gw_box_options options = GW_BOX_OPTIONS;
    options.awaits_rejoin = 1;
    OK(gw_split(r->comm, 0, 0, &group));
    RETURNS(gw_inbox_open(group, PARCEL_TAG, &options, &(gw_inbox *){0}), -EINVAL);
    ERROR_MENTIONS("awaits_rejoin");
    OK(gw_close(group));
}

enum {
    EPOCHS = 3,
    BATCHES = 8
};

static void feed(struct worker *worker)
{
    gw_outbox *outbox = outbox_of(worker->rank);
    for (uint64_t round = 0; round < EPOCHS * BATCHES; round++) {
        SHIP(worker->rank, outbox, GW_ALL_NEIGHBOURS, round, varied(round % BATCHES));
        if ((round + 1) % BATCHES == 0)
            OK(gw_outbox_end_epoch(outbox, round / BATCHES, WAIT));
    }
    OK(gw_outbox_close(outbox, WAIT));
}

static void stream_is_fed_and_read_by_two_threads(struct rank *r)
{
    struct worker feeder;
    worker_start(&feeder, r, feed, 0, NULL);
    gw_inbox *inbox = inbox_of(r);
    uint64_t next[3] = {0};
    for (uint64_t epoch = 0; epoch < EPOCHS; epoch++) {
        for (int i = 0; i < 2 * BATCHES; i++) {
            gw_delivery got;
            OK(gw_inbox_next(inbox, ANY, WAIT, &got));
            CHECK(got.sender >= 0 && got.round == next[got.sender]++);
            EQUAL(got.round / BATCHES, epoch);
            UNPACK(got, varied(got.round % BATCHES));
        }
        EXPECT(inbox, ANY, GW_EVENT_EPOCH_END, ANY, epoch);
    }
    worker_join(&feeder);
    gw_inbox_close(inbox);
}

const struct test_case parcel_stream_cases[] = {
    CASE(stream_counts_end_marks_per_sender, 3),
    CASE(stream_serves_senders_in_turn, 4),
    VARIANT(stream_pushes_back, "on_large_parcels", 0, 2),
    VARIANT(stream_pushes_back, "on_small_parcels", 1, 2),
    CASE(stream_loses_nothing_between_inboxes, 2),
    CASE(stream_keeps_end_marks_between_inboxes, 3),
    CASE(stream_leaves_no_gap_for_the_next_inbox, 2, .flags = SIGNALLED),
    CASE(stream_keeps_the_mark_before_a_lost_parcel, 2, .flags = SIGNALLED | ONLY_BY_NAME),
    CASE(stream_goes_on_without_the_dead, 3, .flags = SIGNALLED),
    CASE(stream_does_not_wait_for_a_stalled_parcel, 3, .flags = SIGNALLED, .peer_timeout = 60),
    CASE(stream_takes_back_a_restarted_sender, 2, .flags = SIGNALLED),
    CASE(stream_awaits_no_restart_in_a_group, 1),
    CASE(stream_is_fed_and_read_by_two_threads, 3),
    END_OF_CASES,
};
