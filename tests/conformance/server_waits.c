/* Boxes and stores in interrupts, reports and counters. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/conformance/cases.h"
#include "tests/support/alarm.h"
#include "tests/support/coding.h"
#include "tests/support/parcels.h"
#include "tests/support/tables.h"
#include "tests/support/waits.h"

#define WAIT GW_DEFAULT_TIMEOUT

enum {
    GO_ON,
    DONE,
};

static const double delays[] = {0, 0.01};

static gw_outbox *narrow_outbox(struct rank *r)
{
    gw_box_options options = GW_BOX_OPTIONS;
    options.window = 1;
    gw_outbox *outbox;
    OK(gw_outbox_open(r->comm, PARCEL_TAG, &options, &outbox));
    return outbox;
}

static void boxes_go_on_after_an_interrupt(struct rank *r)
{
    if (r->id == 1) {
        AWAIT(r, GO_ON, 1);
        gw_inbox *inbox = inbox_of(r);
        TAKE(inbox, 0, 1, LARGE_BYTES);
        TAKE(inbox, 0, 2, 10);
        gw_inbox_close(inbox);
        post(r, DONE);
        MEET(r);
        return;
    }
    gw_inbox *inbox = inbox_of(r);
    gw_outbox *outbox = narrow_outbox(r);
    gw_delivery got;
    SHIP(r, outbox, 1, 1, LARGE_BYTES);
    for (size_t i = 0; i < COUNT_OF(delays); i++) {
        INTERRUPTED(r, delays[i], gw_inbox_next(inbox, GW_ANY_PEER, WAIT, &got));
        INTERRUPTED(r, delays[i], ship(r, outbox, 1, 99, 10, WAIT));
        INTERRUPTED(r, delays[i], gw_outbox_end_epoch(outbox, 0, WAIT));
        INTERRUPTED(r, delays[i], gw_outbox_flush(outbox, WAIT));
    }
    post(r, GO_ON);
    SHIP(r, outbox, 1, 2, 10);
    AWAIT(r, DONE, 1);
    SHIP(r, outbox, 1, 3, LARGE_BYTES);
    INTERRUPTED(r, 0, gw_outbox_close(outbox, WAIT));
    gw_inbox_close(inbox);
    MEET(r);
}

static void check_blocked_in(struct rank *r, int rank, int awaited, const char *call)
{
    STEP(await_wait(r, rank, awaited));
    json_t *object = ask_about(r, rank, AMPLE);
    json_t *first = json_array_get(json_object_get(object, "blocked"), 0);
    const char *operation = json_string_value(json_object_get(first, "operation"));
    CHECK_THAT(operation && strstr(operation, call), "it is blocked in %s", operation);
    json_decref(object);
}

static void boxes_show_in_reports(struct rank *r)
{
    gw_inbox *inbox = r->id == 1 ? inbox_of(r) : NULL;
    gw_outbox *outbox = narrow_outbox(r);
    MEET(r);
    if (r->id == 0) {
        json_t *idle = ask_about(r, 1, AMPLE);
        EQUAL(json_array_size(json_object_get(idle, "blocked")), 0);
        EQUAL(json_array_size(json_object_get(idle, "started")), 0);
        json_decref(idle);
        post(r, GO_ON);
        check_blocked_in(r, 1, 0, "gw_inbox_next (tag 7)");
        SHIP(r, outbox, 1, 0, 10);
        AWAIT(r, DONE, 1);
        check_blocked_in(r, 1, 0, "gw_outbox_close (tag 7)");
        inbox = inbox_of(r);
        TAKE(inbox, 1, 0, LARGE_BYTES);
    } else {
        AWAIT(r, GO_ON, 1);
        TAKE(inbox, 0, 0, 10);
        SHIP(r, outbox, 0, 0, LARGE_BYTES);
        post(r, DONE);
    }
    OK(gw_outbox_close(outbox, WAIT));
    gw_inbox_close(inbox);
    MEET(r);
}

static void boxes_say_who_waits_for_whom(struct rank *r)
{
    open_with_one_impatient(r);
    link_to_all(r);
    gw_inbox *inbox = inbox_of(r);
    gw_delivery got;
    if (r->id == 0) {
        STEP(await_wait(r, 1, 0));
        RETURNS(gw_inbox_next(inbox, 1, WAIT, &got), -ETIMEDOUT);
        ERROR_MENTIONS("rank 1, which waits in gw_inbox_next (tag 7) for rank 0: a cycle");
        rank_close(r);
    } else {
        EXPECT(inbox, 0, GW_EVENT_CLOSED, 0, 0);
    }
    gw_inbox_close(inbox);
}

static uint64_t counter(struct rank *r, const char *name)
{
    uint64_t value;
    OK(gw_counter(r->comm, name, &value));
    return value;
}

static void boxes_count_what_a_codec_saved(struct rank *r)
{
    static const float values[10000];
    if (r->id == 0) {
        gw_outbox *outbox = outbox_of(r);
        gw_array array = {"x",       GW_F32, 1, {COUNT_OF(values)}, values, coder_of(r, "int8"),
                          .count = 0};
        OK(gw_outbox_send(outbox, 1, &(gw_parcel){"", 0, &array, 1}, WAIT));
        OK(gw_outbox_close(outbox, WAIT));
        gw_coder_close(array.coder);
    } else {
        gw_inbox *inbox = inbox_of(r);
        gw_delivery got = EXPECT(inbox, 0, GW_EVENT_PARCEL, 0, 0);
        gw_delivery_release(&got);
        gw_inbox_close(inbox);
    }
    uint64_t raw = counter(r, r->id ? "raw_bytes_received" : "raw_bytes_sent");
    CHECK(raw >= sizeof values && raw < sizeof values + 500);
    CHECK(counter(r, r->id ? "wire_bytes_received" : "wire_bytes_sent") < sizeof values / 3);
    MEET(r);
}

/* ---- Stores ---- */

static void interrupt_requests(struct rank *r, struct stalemate *it, double delay)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/interrupted.table", r->folder);
    float row[STALEMATE_WIDTH] = {0};
    gw_rows rows = rows_of(&it->table, it->ids, 1);
    INTERRUPTED(r, delay, gw_store_pull(it->store, &rows, row));
    INTERRUPTED(r, delay, gw_store_push(it->store, &rows, row, GW_UPDATE_CALLBACK, 0));
    INTERRUPTED(r, delay, gw_store_wait(&it->pull, WAIT));
    INTERRUPTED(r, delay, gw_store_barrier(it->store));
    INTERRUPTED(r, delay, gw_store_save(it->store, it->table.name, path));
    CHECK(access(path, F_OK) < 0);
    INTERRUPTED(r, delay, gw_store_finish(it->store, WAIT));
}

static void stores_go_on_after_an_interrupt(struct rank *r)
{
    struct stalemate it;
    reach_stalemate(r, "cs", &it);
    if (r->id == 0) {
        for (size_t i = 0; i < COUNT_OF(delays); i++)
            interrupt_requests(r, &it, delays[i]);
        RETURNS(gw_store_finish(it.store, 0), -ETIMEDOUT);
        end_stalemate(r);
        OK(gw_store_wait(&it.pull, WAIT));
        HOLDS(it.out.data, row_bytes_of(&it.table), 0);
        OK(gw_store_barrier(it.store));
        pull_patterns(r, it.store, &it.table, 10, 1);
    }
    MEET(r);
    leave_stalemate(r, &it);
}

static void stores_show_in_reports(struct rank *r)
{
    gw_store *store = store_of(r, "cs");
    gw_table_options table = table_of("weights", 100, 256, GW_F32);
    create_patterned(store, table);
    if (r->id == 0) {
        uint64_t before = counter(r, "raw_bytes_received");
        pull_patterns(r, store, &table, 30, 1);
        EQUAL(counter(r, "raw_bytes_received") - before, 30 * row_bytes_of(&table));
        json_t *own = ask_about(r, 0, AMPLE);
        json_t *last = json_array_get(json_object_get(own, "last"), 0);
        const char *operation = json_string_value(json_object_get(last, "operation"));
        CHECK_THAT(strstr(operation, "gw_store_pull (table 0, 30 rows"), "it is %s", operation);
        json_decref(own);
        AWAIT(r, GO_ON, 1);
        check_blocked_in(r, 1, 0, "gw_store_close");
    }
    post(r, r->id == 1 ? GO_ON : DONE);
    OK(gw_store_close(store));
}

/* The time that closing has after an interrupt is short, so a slow host may miss it. */
static void stores_deliver_when_closed_after_an_interrupt(struct rank *r)
{
    static const int64_t ids[4000];
    static int32_t ones[COUNT_OF(ids)][64] = {[COUNT_OF(ids) - 1] = {1}};
    bool delivered = false;
    for (int attempt = 0; !delivered && attempt < 10; attempt++) {
        gw_store *store = store_of(r, "cb");
        gw_table_options table = table_of("counts", 1, COUNT_OF(ones[0]), GW_I32);
        OK(gw_store_create(store, &table));
        if (r->id == 0) {
            gw_rows rows = rows_of(&table, ids, COUNT_OF(ids));
            OK(gw_store_ipush(store, &rows, ones, GW_UPDATE_ADD, 0, &(gw_store_request *){0}));
            struct alarm alarm;
            alarm_set(&alarm, r, 0);
            int result = STEP(gw_store_close(store));
            CHECK(result == 0 || result == -EINTR);
            alarm_end(&alarm);
        }
        MEET(r);
        if (r->id == 1) {
            int32_t *counts = pull_all(store, &table);
            if (STEP(gw_store_close(store)) == 0 && counts[0] == 1)
                post(r, DONE);
            free(counts);
        }
        MEET(r);
        delivered = posted(r, DONE) > 0;
    }
    CHECK(delivered);
}

const struct test_case server_wait_cases[] = {
    CASE(boxes_go_on_after_an_interrupt, 2, .flags = ONLY_BY_NAME),
    CASE(boxes_show_in_reports, 2, .flags = ONLY_BY_NAME),
    CASE(boxes_say_who_waits_for_whom, 2, .flags = ONLY_BY_NAME | OPENS_ITSELF),
    CASE(boxes_count_what_a_codec_saved, 2, .flags = ONLY_BY_NAME),
    CASE(stores_go_on_after_an_interrupt, 2, .flags = ONLY_BY_NAME),
    CASE(stores_show_in_reports, 2, .flags = ONLY_BY_NAME),
    CASE(stores_deliver_when_closed_after_an_interrupt, 2, .flags = ONLY_BY_NAME),
    END_OF_CASES,
};
