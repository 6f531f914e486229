/* The proof of the key, and the records after it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sodium.h>
#include <string.h>

#include "proto/handshake.h"

struct exchange {
    struct gw_session dialer, acceptor;
    struct gw_record hello;
};

static struct exchange greet(const char *dialer_key, const char *acceptor_key, uint8_t nonce)
{
    struct exchange exchange;
    struct gw_key key = gw_key_derive(NULL, dialer_key, strlen(dialer_key));
    gw_session_dial(&exchange.dialer, &key, (uint8_t[GW_NONCE_BYTES]){1});
    key = gw_key_derive(NULL, acceptor_key, strlen(acceptor_key));
    struct gw_record challenge =
        gw_session_accept(&exchange.acceptor, &key, (uint8_t[GW_NONCE_BYTES]){nonce});
    assert_int_equal(gw_session_check(&exchange.dialer, &challenge), GW_CHALLENGED);
    exchange.hello = gw_record_make(GW_RECORD_HELLO, 3, 4, NULL, 0);
    gw_session_sign(&exchange.dialer, &exchange.hello);
    return exchange;
}

static struct gw_record signed_by(struct gw_session *session, enum gw_record_kind kind)
{
    struct gw_record record = gw_record_with_text(kind, 1, 2, "some text");
    gw_session_sign(session, &record);
    return record;
}

static struct exchange establish(void)
{
    struct exchange exchange = greet("key", "key", 2);
    assert_int_equal(gw_session_check(&exchange.acceptor, &exchange.hello), GW_GENUINE);
    struct gw_record welcome = signed_by(&exchange.acceptor, GW_RECORD_WELCOME);
    assert_int_equal(gw_session_check(&exchange.dialer, &welcome), GW_GENUINE);
    return exchange;
}

static void neither_end_gets_by_with_another_key(void **state)
{
    (void)state;
    struct exchange exchange = greet("key", "other", 2);
    assert_int_equal(gw_session_check(&exchange.acceptor, &exchange.hello), GW_WRONG_KEY);
    struct gw_session dialer = exchange.dialer;
    struct gw_record answer = signed_by(&exchange.acceptor, GW_RECORD_WELCOME);
    assert_int_equal(gw_session_check(&dialer, &answer), GW_GARBAGE);
    answer = gw_record_make(GW_RECORD_REFUSED, 0, 0, NULL, 0);
    assert_int_equal(gw_session_check(&exchange.dialer, &answer), GW_WRONG_KEY);
}

static void an_old_hello_does_not_answer_a_new_challenge(void **state)
{
    (void)state;
    struct exchange old = greet("key", "key", 2), fresh = greet("key", "key", 3);
    assert_int_equal(gw_session_check(&fresh.acceptor, &old.hello), GW_WRONG_KEY);
}

static void records_cannot_be_repeated_skipped_or_reflected(void **state)
{
    (void)state;
    struct exchange exchange = establish();
    struct gw_record first = signed_by(&exchange.dialer, GW_RECORD_DEAD);
    struct gw_record second = signed_by(&exchange.dialer, GW_RECORD_DEAD);
    struct gw_session skipping = exchange.acceptor;
    assert_int_equal(gw_session_check(&skipping, &second), GW_GARBAGE);
    assert_int_equal(gw_session_check(&exchange.dialer, &first), GW_GARBAGE);
    assert_int_equal(gw_session_check(&exchange.acceptor, &first), GW_GENUINE);
    assert_int_equal(gw_session_check(&exchange.acceptor, &first), GW_GARBAGE);
}

static void every_changed_bit_is_noticed(void **state)
{
    (void)state;
    struct exchange exchange = establish();
    struct gw_record record = signed_by(&exchange.dialer, GW_RECORD_DEAD);
    size_t used = offsetof(struct gw_record, payload) + record.bytes;
    for (size_t bit = 0; bit < 8 * used; bit++) {
        struct gw_record changed = record;
        struct gw_session acceptor = exchange.acceptor;
        ((uint8_t *)&changed)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        bool version = bit / 8 == offsetof(struct gw_record, version);
        assert_int_equal(gw_session_check(&acceptor, &changed),
                         version ? GW_WRONG_VERSION : GW_GARBAGE);
    }
    char text[5];
    assert_string_equal(gw_record_text(&record, text, sizeof text), "some");
}

static void a_card_is_bound_to_its_rank_and_key(void **state)
{
    (void)state;
    struct gw_key key = gw_key_derive(NULL, "a", 1), other = gw_key_derive(&key, "b", 1);
    struct gw_card card = {.port = 7};
    gw_card_sign(&card, &key, 1);
    assert_true(gw_card_is_signed(&card, &key, 1));
    assert_false(gw_card_is_signed(&card, &key, 2));
    assert_false(gw_card_is_signed(&card, &other, 1));
    card.port++;
    assert_false(gw_card_is_signed(&card, &key, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_end_gets_by_with_another_key),
        cmocka_unit_test(an_old_hello_does_not_answer_a_new_challenge),
        cmocka_unit_test(records_cannot_be_repeated_skipped_or_reflected),
        cmocka_unit_test(every_changed_bit_is_noticed),
        cmocka_unit_test(a_card_is_bound_to_its_rank_and_key),
    };
    return sodium_init() < 0 || cmocka_run_group_tests(tests, NULL, NULL);
}
