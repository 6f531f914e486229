/* The envelope of saved state. */
#include <errno.h>
#include <gradwire/gradwire.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#include "engine/core/saved.h"

enum {
    STATE_BYTES = 32 + 8 + 5 + 16
};

static uint64_t calls;
static char text[5];
static const struct gw_section sections[] = {
    {&calls, sizeof calls}, {NULL, 0}, {text, sizeof text}};
static const struct gw_saved saved = {"thing", GW_SAVED_FEEDBACK, 77, sections, 3};
static _Alignas(8) uint8_t room[STATE_BYTES + 2];
static uint8_t *const state = room + 1;

static int save_and_forget(void **unused)
{
    (void)unused;
    calls = 9;
    strcpy(text, "abcd");
    int error = gw_saved_write(&saved, state, STATE_BYTES);
    calls = 0;
    memset(text, 0, sizeof text);
    return error;
}

static void assert_refused(const struct gw_saved *reader, size_t bytes, int error,
                           const char *cause)
{
    assert_int_equal(gw_saved_read(reader, state, bytes), error);
    assert_non_null(strstr(gw_last_error(), cause));
    assert_true(calls == 0 && text[0] == 0);
}

static void the_bytes_are_those_of_the_format(void **unused)
{
    (void)unused;
    assert_int_equal(gw_saved_bytes(&saved), STATE_BYTES);
    /* The checksum is that of `b2sum -l 128`. */
    assert_memory_equal(state,
                        "GWSTATE\0\1\0\0\0\2\0\0\0M\0\0\0\0\0\0\0\15\0\0\0\0\0\0\0"
                        "\11\0\0\0\0\0\0\0abcd\0"
                        "\x56\x21\x0a\x78\x64\x87\x80\x00\xeb\x09\x75\xf3\x05\x08\xa0\x69",
                        STATE_BYTES);
    assert_int_equal(gw_saved_write(&saved, state, STATE_BYTES - 1), -EMSGSIZE);
}

static void checking_changes_nothing_and_reading_restores(void **unused)
{
    (void)unused;
    const void *payload;
    assert_int_equal(gw_saved_check(&saved, state, STATE_BYTES, &payload), 0);
    assert_ptr_equal(payload, state + 32);
    assert_int_equal(calls, 0);
    assert_int_equal(gw_saved_read(&saved, state, STATE_BYTES), 0);
    assert_int_equal(calls, 9);
    assert_string_equal(text, "abcd");
}

static void every_flipped_bit_and_wrong_length_is_refused(void **unused)
{
    (void)unused;
    for (size_t bit = 0; bit < 8 * (size_t)STATE_BYTES; bit++) {
        state[bit / 8] ^= 1 << bit % 8;
        assert_refused(&saved, STATE_BYTES, -EBADMSG, "thing");
        state[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t bytes = 0; bytes < STATE_BYTES; bytes++)
        assert_refused(&saved, bytes, -EBADMSG, "cut short");
    assert_refused(&saved, STATE_BYTES + 1, -EBADMSG, "past its end");
    state[8] = 2;
    assert_refused(&saved, STATE_BYTES, -EBADMSG, "later release");
}

static void the_state_of_something_else_is_refused(void **unused)
{
    (void)unused;
    struct gw_saved other[] = {saved, saved, saved};
    other[0].kind = GW_SAVED_GOSSIP;
    other[1].identity++;
    other[2].section_count--;
    assert_refused(&other[0], STATE_BYTES, -EINVAL, "another kind");
    assert_refused(&other[1], STATE_BYTES, -EINVAL, "other settings");
    assert_refused(&other[2], STATE_BYTES, -EINVAL, "other settings");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_bytes_are_those_of_the_format, save_and_forget),
        cmocka_unit_test_setup(checking_changes_nothing_and_reading_restores, save_and_forget),
        cmocka_unit_test_setup(every_flipped_bit_and_wrong_length_is_refused, save_and_forget),
        cmocka_unit_test_setup(the_state_of_something_else_is_refused, save_and_forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
