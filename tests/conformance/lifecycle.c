/* Joining and leaving a job. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/reduction.h"

enum {
    TURN,
    CLOSED
};

/* ---- Opening ---- */

static void job_of_one(struct rank *r)
{
    OK(gw_barrier(r->comm));
    for (gw_dtype type = GW_F32; type <= GW_I64; type++)
        for (gw_op op = GW_SUM; op <= GW_MAX; op++)
            reduce_and_check(r, (struct reduction){type, op, 1000, op % 2, HEAP, op});
    struct buffer in = buffer_of(r, POOL, 800, 1);
    struct buffer out = buffer_new(r, HEAP, 800, 0);
    OK(gw_broadcast(r->comm, in.data, 100, GW_F64, 0));
    OK(gw_allgather(r->comm, in.data, out.data, 100, GW_F64));
    HOLDS(out.data, 800, 1);
    buffer_free(&in);
    buffer_free(&out);
    pass_around(r, 1, LARGE_BYTES, 1);
    for (int lossy = 0; lossy < 2; lossy++) {
        struct averaging a =
            averaging_open(r, lossy ? "full" : "ring", lossy ? "int8" : "none", GW_F32, 999, HEAP);
        averaging_fill(&a, 1);
        uint64_t before = digest(0, a.x.data, a.x.bytes);
        OK(gw_gossip_average(a.gossip, a.x.data));
        CHECK(digest(0, a.x.data, a.x.bytes) == before);
        averaging_close(&a);
    }
}

static void job_of_one_without_a_launcher(struct rank *r)
{
    EQUAL(clearenv(), 0);
    EQUAL(setenv("HOME", r->folder, 1), 0);
    rank_open(r);
    job_of_one(r);
}

enum start_order {
    RANK_0_FIRST,
    RANK_0_LAST,
    RANK_0_BETWEEN
};

static void open_in_order(struct rank *r)
{
    static const unsigned places[][4] = {{0, 1, 2, 3}, {3, 2, 1, 0}, {2, 0, 3, 1}};
    AWAIT(r, TURN, places[r->variant][r->id]);
    sleep_seconds(0.05);
    post(r, TURN);
    rank_open(r);
    EQUAL(posted(r, TURN), r->size);
    pass_around(r, 1, 100, 1);
    sum_and_check(r, 10, 1);
}

static int open_with(struct rank *r, const char *name, const char *value)
{
    gw_config *config = rank_config(r);
    OK(gw_config_set(config, name, value));
    gw_comm *comm = NULL;
    int result = STEP(gw_open(config, &comm));
    gw_config_free(config);
    r->comm = result == 0 ? comm : NULL;
    return result;
}

/* A stranger is told so at once, and the job still starts when the real rank comes. */
static void open_refuses_strangers(struct rank *r)
{
    if (r->id == 1) {
        RETURNS(open_with(r, "GW_KEY", "the key of another job"), -EACCES);
        ERROR_MENTIONS("GW_KEY");
        CHECK(!strstr(gw_last_error(), "the key of another job"));
        RETURNS(open_with(r, "GW_JOB", "another job"), -EACCES);
        ERROR_MENTIONS("GW_JOB");
    }
    rank_open(r);
    pass_around(r, 1, 100, 1);
}

static void open_names_the_missing(struct rank *r)
{
    int missing = r->variant;
    /* DPDK's first start may take longer than the timeout. */
    if (may_use(r, "dpdk")) {
        OK(open_with(r, "GW_CONNECT_TIMEOUT", "1000"));
        rank_close(r);
    }
    MEET(r);
    if (r->id != missing) {
        double start = seconds_now();
        RETURNS(open_with(r, "GW_LOG", "off"), -ETIMEDOUT);
        ERROR_NAMES_RANK(missing);
        /* The first to give up may tell the others. */
        double late = seconds_now() - start - patient(r, r->test->connect_timeout);
        CHECK_THAT(late >= -patient(r, r->test->connect_timeout) / 2 && late < patient(r, 3),
                   "it came %.2f s after the timeout", late);
        for (int rank = 1; rank < r->size; rank++) {
            char name[16];
            snprintf(name, sizeof name, "rank %d", rank);
            CHECK(rank == missing || !strstr(gw_last_error(), name));
        }
    }
    MEET(r);
}

/* Rank 1 runs out of time first, and that does not make it one of the missing. */
static void open_blames_nobody_who_gave_up(struct rank *r)
{
    bool last_comes = r->variant;
    MEET(r);
    if (r->id == 1) {
        char brief[32];
        snprintf(brief, sizeof brief, "%g", patient(r, r->test->connect_timeout / 3));
        RETURNS(open_with(r, "GW_CONNECT_TIMEOUT", brief), -ETIMEDOUT);
        ERROR_NAMES_RANK(2);
        post(r, TURN);
    } else if (r->id == 0 || last_comes) {
        AWAIT(r, TURN, r->id == 2);
        RETURNS(open_with(r, "GW_LOG", "off"), -ETIMEDOUT);
        ERROR_MENTIONS(last_comes ? "rank 1 gave up" : "rank 2 did not come");
        CHECK(!strstr(gw_last_error(), last_comes ? "rank 2" : "rank 1"));
    }
    MEET(r);
}

static void open_makes_a_key_file(struct rank *r)
{
    EQUAL(unsetenv("GW_KEY"), 0);
    EQUAL(setenv("XDG_CONFIG_HOME", r->folder, 1), 0);
    MEET(r);
    rank_open(r);
    OK(gw_barrier(r->comm));
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/gradwire/key", r->folder);
    struct stat status;
    EQUAL(stat(path, &status), 0);
    EQUAL(status.st_mode & 0777, 0600);
    CHECK(status.st_size >= 16);
}

static void open_never_falls_back(struct rank *r)
{
    int refused = 0;
    for (size_t i = 0; gw_driver_name(i); i++) {
        const char *driver = gw_driver_name(i);
        char remedy[500] = "";
        if (strcmp(driver, r->driver) == 0 ||
            gw_driver_check(NULL, driver, remedy, sizeof remedy) == 0)
            continue;
        check_context("the driver %s", driver);
        CHECK(remedy[0]);
        RETURNS(open_with(r, "GW_DRIVER", driver), -ENODEV);
        ERROR_MENTIONS(driver);
        refused++;
        MEET(r);
    }
    if (refused == 0)
        rank_skip(r, "every driver can run here");
}

static int failing_allgather(void *context, const void *mine, void *all, size_t bytes)
{
    (void)mine;
    (void)all;
    (void)bytes;
    CHECK(pthread_equal(*(pthread_t *)context, pthread_self()));
    return -ENOLINK;
}

static void open_reports_a_failed_allgather(struct rank *r)
{
    pthread_t caller = pthread_self();
    gw_config *config = rank_config(r);
    gw_comm *comm;
    OK(gw_config_set(config, "GW_ADDRESS", "127.0.0.1"));
    OK(gw_config_set_allgather(config, failing_allgather, &caller));
    RETURNS(gw_open(config, &comm), -ENOLINK);
    gw_config_free(config);
}

/* ---- Closing ---- */

/* The sender is gone before the receiver makes its first call. */
static void close_delivers_what_was_sent(struct rank *r)
{
    size_t count = scaled(r, 2000);
    if (r->id == 0) {
        for (size_t i = 0; i < count; i++)
            SEND(r, 1, 1, NEVER_WAITS_BYTES, i);
        rank_close(r);
        post(r, CLOSED);
        return;
    }
    AWAIT(r, CLOSED, 1);
    for (size_t i = 0; i < count; i++)
        RECEIVE(r, 0, 1, NEVER_WAITS_BYTES, i);
    RETURNS(gw_recv(r->comm, 0, 1, NULL, 0, NULL), -ECONNRESET);
    ERROR_NAMES_RANK(0);
    RETURNS(gw_send(r->comm, 0, 1, NULL, 0), -ECONNRESET);
    RETURNS(gw_probe(r->comm, 0, 1, GW_DEFAULT_TIMEOUT, &(gw_status){0}), -ECONNRESET);
}

static void close_wakes_those_who_wait(struct rank *r)
{
    MEET(r);
    if (r->id == 0) {
        sleep_seconds(0.05);
        return;
    }
    struct buffer buffer = buffer_new(r, HEAP, BUDGET_BYTES + 1, 0);
    if (r->id == 1)
        RETURNS(gw_recv(r->comm, 0, 1, buffer.data, buffer.bytes, NULL), -ECONNRESET);
    else if (r->id == 2)
        RETURNS(gw_send(r->comm, 0, 1, buffer.data, buffer.bytes), -ECONNRESET);
    else
        RETURNS(gw_barrier(r->comm), -ECONNRESET);
    ERROR_NAMES_RANK(0);
    buffer_free(&buffer);
    post(r, TURN);
    AWAIT(r, TURN, (unsigned)r->size - 1);
}

/* Rank 0 only helps the ranks to meet. The rest first talk after it has left. */
static void close_of_rank_0_spares_the_rest(struct rank *r)
{
    if (r->id == 0) {
        rank_close(r);
        post(r, CLOSED);
        return;
    }
    AWAIT(r, CLOSED, 1);
    SEND(r, 3 - r->id, 1, 100, r->id);
    RECEIVE(r, 3 - r->id, 1, 100, 3 - r->id);
}

/* The leak sanitizer sees whether these are freed. */
static void close_takes_what_is_unfinished(struct rank *r)
{
    struct buffer in = buffer_new(r, HEAP, 100, 0);
    struct buffer out = buffer_of(r, HEAP, LARGE_BYTES, 1);
    gw_gossip *gossip;
    gw_request *request;
    const void *borrowed;
    OK(gw_gossip_open(r->comm, "ring", "int8", 100000, GW_F32, &gossip));
    OK(gw_irecv(r->comm, r->next, 1, in.data, in.bytes, &request));
    OK(gw_isend(r->comm, r->next, 2, out.data, out.bytes, &request));
    SEND(r, r->next, 3, 100, 1);
    SEND(r, r->next, 4, 100, 1);
    OK(gw_recv_borrow(r->comm, r->next, 4, &borrowed, NULL));
    MEET(r);
    int result = STEP(gw_close(r->comm));
    r->comm = NULL;
    CHECK_THAT(result == 0 || result == -ETIMEDOUT, "it is %d", result);
    CHECK(is_blank(in.data, in.bytes));
    buffer_free(&in);
    buffer_free(&out);
}

enum reader_goes {
    FIRST,
    BETWEEN,
    LAST
};

/* Rank 1 has small and large messages that it never takes. Each waits for its turn. */
static void close_one_by_one_with_unread(struct rank *r)
{
    static const unsigned places[][4] = {{1, 0, 2, 3}, {0, 2, 3, 1}, {2, 3, 0, 1}};
    struct buffer large = buffer_of(r, r->id % 2 ? POOL : HEAP, LARGE_BYTES, 1);
    gw_request *request;
    sum_and_check(r, 30000, 1);
    if (r->id != 1) {
        for (size_t i = 0; i < 20; i++)
            SEND(r, 1, 1, i % 2 ? EAGER_BYTES : 8, i);
        OK(gw_isend(r->comm, 1, 2, large.data, large.bytes, &request));
    }
    for (int peer = 0; r->id == 1 && peer < r->size; peer++)
        if (peer != 1)
            OK(gw_probe(r->comm, peer, 2, GW_DEFAULT_TIMEOUT, &(gw_status){0}));
    MEET(r);
    AWAIT(r, CLOSED, places[r->variant][r->id]);
    double start = seconds_now();
    rank_close(r);
    CHECK_THAT(seconds_now() - start < patient(r, 5), "it took %.1f s", seconds_now() - start);
    post(r, CLOSED);
    large.comm = NULL;
    buffer_free(&large);
}

static void close_leaves_pool_memory(struct rank *r)
{
    struct buffer small = buffer_of(r, POOL, 100, 1);
    struct buffer large = buffer_of(r, POOL, FIRST_POOL_BYTES + 1, 2);
    if (r->id == 0)
        OK(gw_send(r->comm, 1, 1, large.data, LARGE_BYTES));
    else
        RECEIVE(r, 0, 1, LARGE_BYTES, 2);
    rank_close(r);
    MEET(r);
    HOLDS(small.data, small.bytes, 1);
    buffer_free(&small);
    HOLDS(large.data, large.bytes, 2);
    large.comm = NULL;
    buffer_free(&large);
}

/* Nothing of an earlier communicator reaches the next one at the same address. */
static void close_and_open_again(struct rank *r)
{
    for (uint64_t turn = 0; turn < 3; turn++) {
        rank_open(r);
        pass_around(r, 1, LARGE_BYTES, turn);
        SEND(r, r->next, 1, 8, 99);
        sum_and_check(r, 100, turn);
        rank_close(r);
    }
}

/* The link is not up yet, so both requests are still queued when the rank closes. */
static void close_delivers_a_small_send_behind_a_large_one(struct rank *r)
{
    if (r->id == 1) {
        AWAIT(r, 0, 1);
        RECEIVE(r, 0, 3, 100, 3);
        return;
    }
    struct buffer large = buffer_of(r, HEAP, LARGE_BYTES, 2), small = buffer_of(r, HEAP, 100, 3);
    gw_request *requests[3];
    OK(gw_isend(r->comm, 1, 1, NULL, 0, &requests[0]));
    OK(gw_isend(r->comm, 1, 2, large.data, large.bytes, &requests[1]));
    OK(gw_isend(r->comm, 1, 3, small.data, small.bytes, &requests[2]));
    rank_close(r);
    post(r, 0);
    buffer_free(&small);
    buffer_free(&large);
}

const struct test_case lifecycle_cases[] = {
    CASE(close_delivers_a_small_send_behind_a_large_one, 2),
    CASE(job_of_one, 1),
    CASE(job_of_one_without_a_launcher, 1, .flags = OPENS_ITSELF | OWN_PROCESS),
    VARIANT(open_in_order, "rank_0_first", RANK_0_FIRST, 4, .flags = OPENS_ITSELF),
    VARIANT(open_in_order, "rank_0_last", RANK_0_LAST, 4, .flags = OPENS_ITSELF),
    VARIANT(open_in_order, "rank_0_between", RANK_0_BETWEEN, 4, .flags = OPENS_ITSELF),
    CASE(open_refuses_strangers, 2, .flags = OPENS_ITSELF),
    VARIANT(open_names_the_missing, "rank_0", 0, 2, .flags = OPENS_ITSELF, .connect_timeout = 0.3),
    VARIANT(open_names_the_missing, "rank_2", 2, 3, .flags = OPENS_ITSELF, .connect_timeout = 1),
    VARIANT(open_blames_nobody_who_gave_up, "never", 0, 3, .flags = OPENS_ITSELF | ONLY_BY_NAME,
            .connect_timeout = 3),
    VARIANT(open_blames_nobody_who_gave_up, "late", 1, 3, .flags = OPENS_ITSELF | ONLY_BY_NAME,
            .connect_timeout = 3),
    CASE(open_makes_a_key_file, 3, .flags = OPENS_ITSELF | OWN_PROCESS),
    CASE(open_never_falls_back, 2, .flags = OPENS_ITSELF),
    CASE(open_reports_a_failed_allgather, 2, .flags = OPENS_ITSELF),
    CASE(close_delivers_what_was_sent, 2),
    CASE(close_wakes_those_who_wait, 4),
    CASE(close_of_rank_0_spares_the_rest, 3),
    CASE(close_takes_what_is_unfinished, 2, .peer_timeout = 2),
    VARIANT(close_one_by_one_with_unread, "first", FIRST, 4, .peer_timeout = 20),
    VARIANT(close_one_by_one_with_unread, "between", BETWEEN, 4, .peer_timeout = 20),
    VARIANT(close_one_by_one_with_unread, "last", LAST, 4, .peer_timeout = 20),
    CASE(close_leaves_pool_memory, 2),
    CASE(close_and_open_again, 2, .flags = OPENS_ITSELF),
    END_OF_CASES,
};
