/* Bad arguments, settings, and what the library says about itself. */
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/reduction.h"

/* The call must fail with -EINVAL, and replace the text of an earlier failure. */
#define INVALID(call) (fail_otherwise(r), RETURNS(call, -EINVAL), CHECK(has_new_error()))

static void fail_otherwise(struct rank *r)
{
    uint64_t value;
    RETURNS(gw_counter(r->comm, "earlier_failure", &value), -ENOENT);
}

static bool has_new_error(void)
{
    return gw_last_error()[0] && !strstr(gw_last_error(), "earlier_failure");
}

static void bad_arguments_to_messages(struct rank *r)
{
    char data[8] = "";
    gw_request *request = NULL;
    INVALID(gw_send(NULL, 0, 1, data, 8));
    INVALID(gw_send(r->comm, r->size, 1, data, 8));
    INVALID(gw_send(r->comm, GW_ANY_PEER, 1, data, 8));
    INVALID(gw_send(r->comm, r->next, GW_ANY_TAG, data, 8));
    INVALID(gw_send(r->comm, r->next, 1, NULL, 8));
    INVALID(gw_recv(NULL, 0, 1, data, 8, NULL));
    INVALID(gw_recv(r->comm, r->size, 1, data, 8, NULL));
    INVALID(gw_recv(r->comm, -2, 1, data, 8, NULL));
    INVALID(gw_recv(r->comm, r->next, 1, NULL, 8, NULL));
    INVALID(gw_probe(r->comm, r->size, 1, 0, &(gw_status){0}));
    INVALID(gw_recv_borrow(r->comm, r->next, 1, NULL, NULL));
    INVALID(gw_isend(r->comm, r->size, 1, data, 8, &request));
    INVALID(gw_isend(r->comm, r->next, 1, data, 8, NULL));
    INVALID(gw_irecv(r->comm, r->size, 1, data, 8, &request));
    INVALID(gw_irecv(r->comm, r->next, 1, data, 8, NULL));
    CHECK(!request);
    INVALID(gw_test(&request, NULL));
    INVALID(gw_wait(&request, 0, NULL));
    INVALID(gw_cancel(&request, NULL));
    INVALID(gw_wait(NULL, 0, NULL));
    /* None of them has started anything. */
    pass_around(r, 1, 100, 1);
}

/* Only one rank errs, and the others never notice. */
static void bad_arguments_to_collectives(struct rank *r)
{
    float data[32] = {0};
    if (r->id == 1) {
        INVALID(gw_barrier(NULL));
        INVALID(gw_allreduce(r->comm, data, data, 4, (gw_dtype)6, GW_SUM));
        INVALID(gw_allreduce(r->comm, data, data, 4, (gw_dtype)-1, GW_SUM));
        INVALID(gw_allreduce(r->comm, data, data, 4, GW_F32, (gw_op)4));
        INVALID(gw_allreduce(r->comm, NULL, data, 4, GW_F32, GW_SUM));
        INVALID(gw_allreduce(r->comm, data, NULL, 4, GW_F32, GW_SUM));
        INVALID(gw_allreduce(r->comm, data, data + 1, 4, GW_F32, GW_SUM));
        INVALID(gw_allreduce(r->comm, data, data, SIZE_MAX / 4 + 2, GW_F32, GW_SUM));
        INVALID(gw_broadcast(r->comm, data, 4, GW_F32, r->size));
        INVALID(gw_broadcast(r->comm, data, 4, GW_F32, -1));
        INVALID(gw_broadcast(r->comm, NULL, 4, GW_F32, 0));
        INVALID(gw_allgather(r->comm, data, data, 4, GW_F32));
        INVALID(gw_allgather(r->comm, data + 16, NULL, 4, GW_F32));
        INVALID(gw_allgather(r->comm, data + 16, data, SIZE_MAX / 8 + 2, GW_F32));
    }
    sum_and_check(r, 100, 1);

    struct averaging a = averaging_open(r, "ring", "none", GW_F32, 100, HEAP);
    if (r->id == 1) {
        INVALID(gw_gossip_average(NULL, data));
        INVALID(gw_gossip_average(a.gossip, NULL));
    }
    averaging_round(&a, 1);
    averaging_close(&a);
}

static void bad_arguments_elsewhere(struct rank *r)
{
    OK(gw_close(NULL));
    gw_gossip_close(NULL);
    gw_config_free(NULL);
    gw_free(r->comm, NULL);
    gw_free(NULL, NULL);
    INVALID(gw_open(NULL, NULL));
    INVALID(gw_config_new(NULL));
    CHECK(!gw_alloc(NULL, 64));
    fail_otherwise(r);
    CHECK(!gw_alloc(r->comm, SIZE_MAX));
    CHECK(!gw_alloc(r->comm, SIZE_MAX - 4 * KIB));
    CHECK(!gw_alloc(r->comm, (size_t)1 << 60));
    CHECK(has_new_error());
    gw_free(r->comm, gw_alloc(r->comm, 0));
    CHECK(!gw_peer_driver(r->comm, r->size));
    CHECK(!gw_peer_driver(r->comm, -1));

    gw_config *config;
    gw_comm *comm;
    OK(gw_config_new(&config));
    OK(gw_config_set(config, "GW_RANK", "2"));
    OK(gw_config_set(config, "GW_SIZE", "2"));
    INVALID(gw_open(config, &comm));
    ERROR_MENTIONS("GW_RANK");
    gw_config_free(config);
}

static void check_setting(gw_config *config, const char *value, const char *origin)
{
    const char *found_origin = "";
    const char *found = gw_setting_value(config, "GW_PEER_TIMEOUT", &found_origin);
    CHECK_THAT(found && strcmp(found, value) == 0, "it is %s", found ? found : "NULL");
    CHECK_THAT(strcmp(found_origin, origin) == 0, "it is %s", found_origin);
}

static void settings_have_an_order(struct rank *r)
{
    gw_config *config = rank_config(r);
    EQUAL(unsetenv("GW_PEER_TIMEOUT"), 0);
    check_setting(config, "10", "default");
    EQUAL(setenv("GW_PEER_TIMEOUT", "20", 1), 0);
    check_setting(config, "20", "environment");
    char value[] = "30";
    OK(gw_config_set(config, "GW_PEER_TIMEOUT", value));
    value[0] = '4';
    check_setting(config, "30", "config");
    check_setting(NULL, "20", "environment");

    static const char *const unsuitable[] = {"soon", "-1", "1x", "nan"};
    for (size_t i = 0; i < COUNT_OF(unsuitable); i++) {
        INVALID(gw_config_set(config, "GW_PEER_TIMEOUT", unsuitable[i]));
        ERROR_MENTIONS("GW_PEER_TIMEOUT");
    }
    check_setting(config, "30", "config");
    OK(gw_config_set(config, "GW_PEER_TIMEOUT", NULL));
    check_setting(config, "20", "environment");
    INVALID(gw_config_set(config, "GW_DRIVER", "pigeon"));
    INVALID(gw_config_set(config, "GW_PIGEON", "1"));
    ERROR_MENTIONS("GW_PIGEON");
    OK(gw_config_set(config, "GW_KEY", "not for the log"));
    CHECK(strcmp(gw_setting_value(config, "GW_KEY", NULL), "(hidden)") == 0);
    gw_config_free(config);

    gw_comm *comm;
    EQUAL(setenv("GW_PEER_TIMEOUT", "soon", 1), 0);
    INVALID(gw_open(NULL, &comm));
    ERROR_MENTIONS("GW_PEER_TIMEOUT");
}

static bool lists(const char *(*name_at)(size_t), const char *name)
{
    for (size_t i = 0; name_at(i); i++)
        if (strcmp(name_at(i), name) == 0)
            return true;
    return false;
}

static void library_describes_itself(struct rank *r)
{
    static const size_t sizes[] = {4, 8, 2, 2, 4, 8, 0};
    for (size_t type = 0; type < COUNT_OF(sizes); type++)
        EQUAL(gw_dtype_size((gw_dtype)type), sizes[type]);
    CHECK(strcmp(gw_version(), PROJECT_VERSION) == 0);
    CHECK(strcmp(gw_simd_name(), "avx512") == 0 || strcmp(gw_simd_name(), "avx2") == 0 ||
          strcmp(gw_simd_name(), "portable") == 0);
    CHECK(lists(gw_driver_name, "shm") && lists(gw_driver_name, "tcp"));
    CHECK(lists(gw_codec_name, "none") && lists(gw_codec_name, "int8"));
    CHECK(lists(gw_setting_name, "GW_RENDEZVOUS"));
    CHECK(!gw_driver_name(SIZE_MAX) && !gw_codec_name(SIZE_MAX) && !gw_setting_name(SIZE_MAX));
    for (size_t i = 0; gw_setting_name(i); i++) {
        const char *help = gw_setting_help(gw_setting_name(i));
        CHECK(help && help[0] && gw_setting_value(NULL, gw_setting_name(i), NULL));
    }
    CHECK(!gw_setting_help("GW_PIGEON") && !gw_setting_value(NULL, "GW_PIGEON", NULL));

    struct buffer detail = buffer_new(r, HEAP, 4, 0);
    OK(gw_driver_check(NULL, "shm", (char *)detail.data, detail.bytes));
    CHECK(memchr(detail.data, 0, detail.bytes));
    CHECK(gw_driver_check(NULL, "pigeon", (char *)detail.data, detail.bytes) < 0);
    buffer_free(&detail);
}

static uint64_t counter(struct rank *r, const char *name)
{
    uint64_t value;
    OK(gw_counter(r->comm, name, &value));
    return value;
}

/* This is also the proof that the suite runs on the driver that it was told to. */
static void traffic_is_counted_on_the_named_driver(struct rank *r)
{
    CHECK(!gw_peer_driver(r->comm, r->next) && !gw_peer_device(r->comm, r->next, 0));
    MEET(r);
    uint64_t staged[2];
    for (enum memory memory = HEAP; memory <= POOL; memory++) {
        uint64_t before = counter(r, "staged_bytes");
        struct buffer buffer = buffer_of(r, memory, MIB, 1);
        if (r->id == 0)
            OK(gw_send(r->comm, 1, 1, buffer.data, MIB));
        else
            OK(gw_recv(r->comm, 0, 1, buffer.data, MIB, NULL));
        staged[memory] = counter(r, "staged_bytes") - before;
        buffer_free(&buffer);
    }
    const char *driver = gw_peer_driver(r->comm, r->next);
    CHECK_THAT(driver && may_use(r, driver), "it is %s", driver ? driver : "NULL");
    const char *device = gw_peer_device(r->comm, r->next, 0);
    CHECK(device && *device && (strcmp(device, "memory") == 0) == (strcmp(driver, "shm") == 0));
    CHECK(!gw_peer_device(r->comm, r->next, -1) && !gw_peer_device(r->comm, r->next, 64));
    EQUAL(staged[POOL], 0);
    if (r->id == 1 || (strcmp(driver, "shm") != 0 && strcmp(driver, "verbs") != 0))
        EQUAL(staged[HEAP], 0);
    else
        CHECK(staged[HEAP] > 0 && staged[HEAP] <= MIB);
    uint64_t along = counter(r, r->id == 0 ? "wire_bytes_sent" : "wire_bytes_received");
    uint64_t against = counter(r, r->id == 0 ? "wire_bytes_received" : "wire_bytes_sent");
    CHECK(along > 2 * MIB && along < 2 * MIB + MIB / 16);
    CHECK(against < MIB / 16);
    /* The message from the pool may be written in place, as one frame. */
    CHECK(counter(r, r->id == 0 ? "frames_sent" : "frames_received") > MIB / SLOT_BYTES);
    MEET(r);
}

const struct test_case argument_cases[] = {
    CASE(traffic_is_counted_on_the_named_driver, 2),
    CASE(library_describes_itself, 1),
    CASE(settings_have_an_order, 1, .flags = OWN_PROCESS),
    CASE(bad_arguments_to_messages, 2),
    CASE(bad_arguments_to_collectives, 2),
    CASE(bad_arguments_elsewhere, 1),
    END_OF_CASES,
};
