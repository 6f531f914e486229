/* The journal of a job of one, as its timeline and its account show it. */
#include <jansson.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "engine/control/onlooker.h"

static char folder[] = "/tmp/gradwire-timeline-XXXXXX";

static int open_job(void **state)
{
    return gw_open(NULL, (gw_comm **)state);
}

static int close_job(void **state)
{
    return gw_close(*state);
}

static json_t *timeline_of(gw_comm *comm)
{
    assert_int_equal(gw_timeline_write(comm, "timeline.json"), 0);
    json_t *timeline = json_load_file("timeline.json", JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(timeline);
    assert_int_equal(unlink("timeline.json"), 0);
    return timeline;
}

static bool is(const json_t *event, const char *key, const char *value)
{
    return strcmp(json_string_value(json_object_get(event, key)), value) == 0;
}

static double number(const json_t *object, const char *key)
{
    assert_true(json_is_number(json_object_get(object, key)));
    return json_number_value(json_object_get(object, key));
}

/* A new array of the events in one phase. */
static json_t *events_in(const json_t *timeline, const char *phase)
{
    json_t *found = json_array(), *events = json_object_get(timeline, "traceEvents");
    for (size_t i = 0; i < json_array_size(events); i++)
        if (is(json_array_get(events, i), "ph", phase))
            json_array_append(found, json_array_get(events, i));
    return found;
}

static void keeps_the_latest_in_order(void **state)
{
    assert_int_equal(gw_timeline_start(*state, 10), 0);
    for (uint32_t tag = 0; tag < 13; tag++) {
        assert_int_equal(gw_send(*state, 0, tag, "abc", 3), 0);
        assert_int_equal(gw_recv(*state, GW_ANY_PEER, GW_ANY_TAG, (char[8]){0}, 8, NULL), 0);
        assert_int_equal(gw_probe(*state, 0, 0, 0, NULL), -ETIMEDOUT);
    }
    json_t *timeline = timeline_of(*state), *slices = events_in(timeline, "X");
    assert_int_equal(json_array_size(slices), 10);
    assert_int_equal(number(json_object_get(timeline, "otherData"), "dropped"), 16);
    double end = 0;
    for (size_t i = 0; i < 10; i++) {
        json_t *slice = json_array_get(slices, i), *arguments = json_object_get(slice, "args");
        assert_true(is(slice, "name", i % 2 ? "gw_recv" : "gw_send"));
        assert_int_equal(number(arguments, "tag"), 8 + i / 2);
        assert_int_equal(number(arguments, "bytes"), 3);
        assert_int_equal(number(arguments, "peer"), 0);
        assert_true(number(slice, "ts") > end);
        end = number(slice, "ts");
    }
    json_decref(slices);
    json_decref(timeline);
}

static void gives_overlapping_operations_room(void **state)
{
    enum {
        RECEIVES = 40
    };
    gw_request *requests[RECEIVES];
    assert_int_equal(gw_timeline_start(*state, 100), 0);
    for (uint32_t i = 0; i < RECEIVES; i++)
        assert_int_equal(gw_irecv(*state, 0, i, NULL, 0, &requests[i]), 0);
    json_t *timeline = timeline_of(*state), *slices = events_in(timeline, "X");
    json_t *begins = events_in(timeline, "b"), *ends = events_in(timeline, "e");
    assert_int_equal(json_array_size(slices) + json_array_size(begins), RECEIVES);
    assert_int_equal(json_array_size(ends), json_array_size(begins));
    for (size_t i = 1; i < json_array_size(slices); i++) {
        json_t *slice = json_array_get(slices, i);
        assert_true(number(slice, "tid") > number(json_array_get(slices, i - 1), "tid"));
        assert_true(json_is_false(json_object_get(json_object_get(slice, "args"), "finished")));
    }

    struct gw_account account;
    gw_onlooker_look_within(*state, &account);
    assert_int_equal(account.totals[GW_DEED_OPEN], RECEIVES);
    assert_int_equal(account.counts[GW_DEED_OPEN], GW_LINES_PER_STATE);
    assert_string_equal(account.lines[GW_DEED_OPEN][7].what, "gw_irecv (tag 7)");
    for (size_t i = 0; i < RECEIVES; i++)
        assert_int_equal(gw_cancel(&requests[i], NULL), -ECANCELED);
    json_decref(ends);
    json_decref(begins);
    json_decref(slices);
    json_decref(timeline);
}

static void marks_stay_text(void **state)
{
    static const char *const marks[][2] = {
        {"\"},{\\ </script> %n", "\"},{\\ </script> %n"},
        {"a\n\x1b[2J", "a??[2J"},
        {"époque 🙂", "époque 🙂"},
        {"\xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80", "? ?? ??? ????"},
        {"12345678901234567890123456789012345678é", "12345678901234567890123456789012345678?"},
        {"", ""},
    };
    size_t count = sizeof marks / sizeof marks[0];
    for (size_t i = 0; i < count; i++)
        assert_int_equal(gw_mark(*state, marks[i][0]), 0);
    json_t *timeline = timeline_of(*state), *instants = events_in(timeline, "i");
    assert_int_equal(json_array_size(instants), count);
    for (size_t i = 0; i < count; i++)
        assert_true(is(json_array_get(instants, i), "name", marks[i][1]));

    char *report;
    assert_int_equal(gw_report(*state, GW_REPORT_JSON, 1, &report), 0);
    json_t *rank = json_loads(report, 0, NULL);
    assert_true(is(json_array_get(json_object_get(rank, "last"), count - 1), "operation",
                   "the mark \"\"},{\\ </script> %n\""));
    free(report);
    json_decref(rank);
    json_decref(instants);
    json_decref(timeline);
}

static void refuses_bad_arguments(void **state)
{
    char *report;
    struct stat status;
    assert_int_equal(gw_mark(*state, NULL), -EINVAL);
    assert_int_equal(gw_timeline_start(*state, SIZE_MAX), -EINVAL);
    assert_int_equal(gw_timeline_write(*state, NULL), -EINVAL);
    assert_int_equal(gw_timeline_write(*state, "missing/timeline.json"), -ENOENT);
    assert_non_null(strstr(gw_last_error(), "missing/timeline.json"));
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_int_equal(gw_timeline_write(*state, "pipe"), -EINVAL);
    assert_true(stat("pipe", &status) == 0 && S_ISFIFO(status.st_mode) && unlink("pipe") == 0);
    assert_int_equal(gw_report(*state, 2, 1, &report), -EINVAL);
    assert_int_equal(gw_report(*state, GW_REPORT_TEXT, NAN, &report), -EINVAL);
    assert_int_equal(gw_report(*state, GW_REPORT_TEXT, 1, NULL), -EINVAL);
    assert_int_equal(gw_report(NULL, GW_REPORT_TEXT, 1, &report), -EINVAL);
    assert_int_equal(gw_report_from_outside(NULL, NULL, GW_REPORT_TEXT, 1, &report), -EINVAL);
}

static void vets_the_accounts_of_peers(void **state)
{
    struct gw_account sound, account;
    assert_int_equal(gw_send(*state, 0, 1, NULL, 0), 0);
    gw_onlooker_look_within(*state, &sound);
    struct gw_line *line = &account.lines[GW_DEED_OVER][0];
    account = sound;
    memset(account.host, '\n', sizeof account.host);
    memset(line->what, 0xff, sizeof line->what);
    assert_true(gw_account_vet(&account, 0, 2));
    assert_int_equal(strspn(account.host, "?"), sizeof account.host - 1);
    assert_int_equal(strspn(line->what, "?"), sizeof line->what - 1);
    assert_false(gw_account_vet(&account, 1, 2));
    line->peer = 2;
    assert_false(gw_account_vet(&account, 0, 2));
    line->peer = -3;
    assert_false(gw_account_vet(&account, 0, 2));
    account = sound;
    line->error = INT32_MIN;
    assert_false(gw_account_vet(&account, 0, 2));
    account = sound;
    account.totals[GW_DEED_OVER] = account.counts[GW_DEED_OVER] = GW_LINES_PER_STATE + 1;
    assert_false(gw_account_vet(&account, 0, 2));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_job, close_job)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(keeps_the_latest_in_order),
        TEST(gives_overlapping_operations_room),
        TEST(marks_stay_text),
        TEST(refuses_bad_arguments),
        TEST(vets_the_accounts_of_peers),
    };
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return EXIT_FAILURE;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    /* This fails if a draft was left behind. */
    return rmdir(folder) != 0 || failures;
}
