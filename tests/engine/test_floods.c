/* A rank that has the key sends without end, and rank 0 keeps only so much of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <unistd.h>

#include "engine/core/progress.h"
#include "engine/message/muster.h"
#include "tests/engine/caller.h"
#include "tests/engine/pair.h"

enum {
    FRAMES_OF_A_KIND = 100000
};

static struct pair pair;
static gw_comm *victim, *sender;

static int link_ranks(void **state)
{
    (void)state;
    open_pair(&pair);
    victim = pair.ends[0].comm;
    sender = pair.ends[1].comm;
    return gw_send(sender, 0, 1, NULL, 0) || gw_recv(victim, 1, 1, NULL, 0, NULL);
}

static int close_ranks(void **state)
{
    (void)state;
    gw_close(victim);
    gw_close(sender);
    return 0;
}

static void expect_cut_off(const char *complaint)
{
    assert_int_equal(gw_recv(victim, 1, 1, NULL, 0, NULL), -ECONNRESET);
    if (!strstr(gw_last_error(), complaint))
        fail_msg("%s", gw_last_error());
}

/* ---- Frames ---- */

struct flood {
    struct gw_header header; /* the channel counts up from 1 */
    uint32_t count;
};

/* Straight into the driver, and without ever polling it. */
static void pour(struct gw_lane *lane, void *argument)
{
    struct flood *flood = argument;
    struct gw_peer *peer = gw_peer_of(lane, 0);
    const struct gw_driver *driver = peer->port->driver;
    for (uint32_t sent = 0; sent < flood->count && gw_members_epoch(victim) == 0;) {
        flood->header.channel = sent + 1;
        if (driver->send(peer->link, &(struct gw_tx){.header = &flood->header}) == 0) {
            sent++;
            continue;
        }
        driver->flush(peer->port->queue);
        gw_progress_nudge(victim->lanes[0]);
    }
    lane->unflushed = true;
}

static void flood_with(enum gw_frame_kind kind, uint32_t count)
{
    gw_progress_call(sender->lanes[0], pour, &(struct flood){{.kind = kind}, count});
}

static void announcements_are_limited(void **state)
{
    (void)state;
    flood_with(GW_FRAME_ANNOUNCE, GW_ANNOUNCED_MAX + 1);
    expect_cut_off("too many announcements");
}

static void apply_for_too_many(struct gw_lane *lane, void *unused)
{
    (void)unused;
    for (uint64_t name = 0; name <= GW_APPLICATIONS_MAX; name++)
        gw_peer_send(gw_peer_of(lane, 0),
                     &(struct gw_header){.kind = GW_FRAME_MUSTER, .total = name}, &name,
                     sizeof name, NULL);
}

static void applications_for_groups_are_limited(void **state)
{
    (void)state;
    gw_progress_call(sender->lanes[0], apply_for_too_many, NULL);
    expect_cut_off("too many applications");
}

static void unread_answers_are_limited(void **state)
{
    (void)state;
    flood_with(GW_FRAME_BOND, 3 << 20);
    expect_cut_off("without reading the answers");
}

static void spend_budget(struct gw_lane *lane, void *unused)
{
    (void)unused;
    gw_correspondent_of(lane, 0)->budget -= FRAMES_OF_A_KIND * gw_charge_for(0);
}

static uint64_t allocations(void)
{
    uint64_t count = 0;
    assert_int_equal(gw_counter(victim, "allocations", &count), 0);
    return count;
}

static void unknown_groups_handles_and_grants_take_no_memory(void **state)
{
    (void)state;
    static const enum gw_frame_kind kinds[] = {GW_FRAME_MESSAGE, GW_FRAME_GRANT, GW_FRAME_WITHDRAWN,
                                               GW_FRAME_LEAVE,   GW_FRAME_SHARD, GW_FRAME_POISON,
                                               GW_FRAME_CREDIT,  GW_FRAME_END};
    uint64_t before = allocations();
    /* So that it does not mind the refunds. */
    gw_progress_call(sender->lanes[0], spend_budget, NULL);
    for (size_t i = 0; i < sizeof kinds / sizeof kinds[0]; i++)
        flood_with(kinds[i], FRAMES_OF_A_KIND);
    assert_int_equal(gw_send(sender, 0, 1, NULL, 0), 0);
    assert_int_equal(gw_recv(victim, 1, 1, NULL, 0, NULL), 0);
    assert_in_range(allocations() - before, 0, 20);
}

static void lend_without_end(struct gw_lane *lane, void *lent)
{
    struct gw_peer *peer = gw_peer_of(lane, 1);
    struct gw_slot *slot = gw_slot_take(&lane->cache);
    struct gw_header header = {.kind = GW_FRAME_SHARD, .channel = 1};
    for (unsigned *count = lent; !peer->broken && *count < 2 * GW_LOANS_MAX; ++*count)
        gw_peer_send(peer, &header, slot->buffer.data, GW_PAYLOAD_MAX, &slot->loan);
    gw_slot_give(slot);
}

static void loans_that_never_return_are_limited(void **state)
{
    (void)state;
    unsigned lent = 0;
    gw_progress_call(victim->lanes[0], lend_without_end, &lent);
    assert_int_equal(lent, GW_LOANS_MAX + 1);
    expect_cut_off("frames that it was lent");
}

/* ---- Control records ---- */

static void await(struct caller *caller, enum gw_record_kind kind, unsigned *aborts)
{
    do {
        assert_true(caller_hear(caller));
        *aborts += caller->heard.kind == GW_RECORD_ABORT;
    } while (caller->heard.kind != kind);
}

/* Become the next life of rank 1, and have rank 0 know a decision that can be polled for. */
static struct caller take_over(void)
{
    struct {
        uint8_t nonce[GW_NONCE_BYTES];
        uint32_t incarnation, expected;
        struct gw_card card;
    } greeting = {.incarnation = 1, .card = sender->control->meeting.cards[1]};
    uint32_t slice[6 + 112] = {0, 2, 1, 2};
    union gw_address address = listener_of(victim, GW_LISTENER_LOCAL);
    struct caller caller = caller_dial(&address, &victim->control->meeting.key);
    caller_say(&caller, gw_record_make(GW_RECORD_HELLO, 1, 0, &greeting, sizeof greeting));
    await(&caller, GW_RECORD_WELCOME, &(unsigned){0});
    caller_say(&caller, gw_record_make(GW_RECORD_DECISION, 7, 1, slice, sizeof slice));
    return caller;
}

static bool poll_victim(struct caller *caller)
{
    return caller_say(caller, gw_record_make(GW_RECORD_POLL, 7, 1, NULL, 0));
}

/* Each notice that is kept is passed on, and so comes back here. */
static void notices_of_failed_collectives_are_limited(void **state)
{
    (void)state;
    struct caller caller = take_over();
    for (uint32_t context = 1; context <= 3 * GW_ABORTS_KEPT; context++)
        caller_say(&caller, gw_record_make(GW_RECORD_ABORT, 1, EPROTO, &context, sizeof context));
    unsigned aborts = 0;
    poll_victim(&caller);
    await(&caller, GW_RECORD_DECISION, &aborts);
    assert_int_equal(aborts, GW_ABORTS_KEPT);
    close(caller.fd);
}

static void lives_are_limited(void **state)
{
    (void)state;
    struct caller caller = take_over();
    caller_say(&caller,
               gw_notice_of_return(1, GW_INCARNATION_MAX + 1, &sender->control->meeting.cards[1]));
    poll_victim(&caller);
    await(&caller, GW_RECORD_DECISION, &(unsigned){0});
    assert_int_equal(gw_roll_life(victim, 1).incarnation, 1);
    close(caller.fd);
}

static void unread_records_are_limited(void **state)
{
    (void)state;
    struct caller caller = take_over();
    for (unsigned sent = 0; poll_victim(&caller); sent++)
        assert_in_range(sent, 0, 100000);
    gw_member_status status = {0};
    for (uint64_t epoch = 0; status.incarnation == 0 || status.state == GW_RANK_PRESENT;)
        assert_int_equal(gw_members_next(victim, &epoch, GW_DEFAULT_TIMEOUT, &status), 0);
    assert_non_null(strstr(status.reason, "did not read"));
    close(caller.fd);
}

#define LINKED(test) cmocka_unit_test_setup_teardown(test, link_ranks, close_ranks)

int main(void)
{
    const struct CMUnitTest tests[] = {
        LINKED(announcements_are_limited),
        LINKED(applications_for_groups_are_limited),
        LINKED(unread_answers_are_limited),
        LINKED(unknown_groups_handles_and_grants_take_no_memory),
        LINKED(loans_that_never_return_are_limited),
        LINKED(notices_of_failed_collectives_are_limited),
        LINKED(lives_are_limited),
        LINKED(unread_records_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
