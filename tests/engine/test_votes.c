/* Rank 1 is in gw_shrink, and the test is a coordinator whose decision is slow to arrive. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <unistd.h>

#include "engine/control/agreement.h"
#include "tests/engine/caller.h"
#include "tests/engine/pair.h"

enum {
    GENERATION = 2 /* the first makes the test a veteran */
};

static struct pair pair;
static gw_comm *voter;
static struct caller coordinator;

static struct attempt {
    gw_interrupt *interrupt;
    pthread_t thread;
    gw_comm *survivors;
    int result;
} attempt;

static void *shrink(void *unused)
{
    gw_interrupt_watch(attempt.interrupt);
    attempt.result = gw_shrink(voter, &attempt.survivors, NULL);
    return unused;
}

static bool has_opened(void)
{
    struct gw_control *control = voter->control;
    pthread_mutex_lock(&control->shrinking_lock);
    bool opened = control->shrinking && control->shrinking->opened == GENERATION;
    pthread_mutex_unlock(&control->shrinking_lock);
    return opened;
}

static void begin_attempt(void)
{
    gw_interrupt_clear(attempt.interrupt);
    assert_int_equal(pthread_create(&attempt.thread, NULL, shrink, NULL), 0);
    while (!has_opened())
        usleep(1000);
}

static int end_attempt(void)
{
    gw_interrupt_raise(attempt.interrupt);
    pthread_join(attempt.thread, NULL);
    gw_close(attempt.survivors);
    return attempt.result;
}

/* Returns whether the voter has said meanwhile that it lacks the new communicator. */
static bool await(enum gw_record_kind kind)
{
    bool deserted = false;
    do {
        assert_true(caller_hear(&coordinator));
        deserted |= coordinator.heard.kind == GW_RECORD_ABORT &&
                    gw_abort_in(&coordinator.heard).context == gw_agreement_context(0, GENERATION);
    } while (coordinator.heard.kind != kind);
    return deserted;
}

static void poll_for(uint32_t generation)
{
    caller_say(&coordinator, gw_record_make(GW_RECORD_POLL, 0, generation, NULL, 0));
}

static void collect_vote(void)
{
    poll_for(GENERATION);
    do
        await(GW_RECORD_VOTE);
    while (coordinator.heard.bytes == 0);
}

/* Returns once the voter has it, and whether it has deserted. */
static bool decide(uint32_t generation)
{
    /* Two ranks from rank 0, by its second life; no collective; that life and rank 1's first. */
    uint32_t slice[6 + 112] = {0, 2, 0, 2, 0, 0, 2, 1};
    caller_say(&coordinator,
               gw_record_make(GW_RECORD_DECISION, 0, generation, slice, sizeof slice));
    poll_for(generation);
    return await(GW_RECORD_DECISION);
}

/* As the next life of rank 0, get a vote. The voter then gives up, and calls again. */
static int get_a_vote_taken_back(void **state)
{
    (void)state;
    open_pair(&pair);
    voter = pair.ends[1].comm;
    struct {
        uint8_t nonce[GW_NONCE_BYTES];
        uint32_t incarnation, expected;
        struct gw_card card;
    } greeting = {.incarnation = 1, .card = voter->control->meeting.cards[0]};
    union gw_address address = listener_of(voter, GW_LISTENER_LOCAL);
    coordinator = caller_dial(&address, &voter->control->meeting.key);
    caller_say(&coordinator, gw_record_make(GW_RECORD_HELLO, 0, 1, &greeting, sizeof greeting));
    await(GW_RECORD_WELCOME);
    decide(1);

    assert_int_equal(gw_interrupt_new(&attempt.interrupt), 0);
    begin_attempt();
    collect_vote();
    assert_int_equal(end_attempt(), -EINTR);
    begin_attempt();
    return 0;
}

static int close_ranks(void **state)
{
    (void)state;
    close(coordinator.fd);
    gw_interrupt_free(attempt.interrupt);
    gw_close(pair.ends[0].comm);
    gw_close(voter);
    return 0;
}

/* Other members may have sent on the new communicator while it was closed here. */
static void decision_on_the_old_vote_is_not_taken(void **state)
{
    (void)state;
    bool deserted = decide(GENERATION);
    assert_int_equal(end_attempt(), -EINTR);
    assert_true(deserted);
}

static void decision_on_a_new_vote_is_taken(void **state)
{
    (void)state;
    collect_vote();
    bool deserted = decide(GENERATION);
    assert_int_equal(end_attempt(), 0);
    assert_false(deserted);
}

#define TAKEN_BACK(test) cmocka_unit_test_setup_teardown(test, get_a_vote_taken_back, close_ranks)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TAKEN_BACK(decision_on_the_old_vote_is_not_taken),
        TAKEN_BACK(decision_on_a_new_vote_is_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
