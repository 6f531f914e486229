/* What a parcel holds, whom it reaches, and what is refused. */
#include <math.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/coding.h"
#include "tests/support/parcels.h"

#define WAIT GW_DEFAULT_TIMEOUT

enum {
    MANY_ARRAYS = 300
};

static size_t bytes_of(const gw_array *array)
{
    size_t bytes = array->type == GW_BYTES ? 1 : gw_dtype_size((gw_dtype)array->type);
    for (unsigned i = 0; i < array->dimensions; i++)
        bytes *= array->shape[i];
    return bytes;
}

static void check_arrays(const gw_delivery *delivery, const gw_array *sent, size_t count)
{
    gw_array got;
    EQUAL(delivery->array_count, count);
    for (size_t i = 0; i < count; i++) {
        check_context("array %zu", i);
        OK(gw_delivery_array(delivery, i, &got));
        CHECK(strcmp(got.name, sent[i].name ? sent[i].name : "") == 0);
        CHECK(got.type == sent[i].type && got.dimensions == sent[i].dimensions && !got.coded);
        CHECK(memcmp(got.shape, sent[i].shape, sizeof got.shape) == 0);
        EQUAL(got.count * bytes_of(&(gw_array){.type = got.type}), bytes_of(&sent[i]));
        EQUAL((uintptr_t)got.data % 64, 0);
        CHECK((size_t)((const char *)got.data - (const char *)delivery->message) <=
              delivery->bytes - bytes_of(&got));
        CHECK(bytes_of(&got) == 0 || memcmp(got.data, sent[i].data, bytes_of(&got)) == 0);
    }
    RETURNS(gw_delivery_array(delivery, count, &got), -ENOENT);
}

/* All ranks send first, and what they receive outlasts the inbox. */
static void parcel_arrives_whole(struct rank *r)
{
    size_t large = striped(LARGE_BYTES / 4);
    struct buffer bytes = buffer_of(r, HEAP, 4 * large + MANY_ARRAYS, 1);
    gw_array arrays[MANY_ARRAYS] = {
        {"scalar", GW_F64, .data = bytes.data + 1},
        {"empty", GW_I64, 1, {0}, .data = NULL},
        {"no rows", GW_F32, 3, {5, 0, 7}, .data = NULL},
        {NULL, GW_BYTES, 1, {13}, .data = bytes.data + 2},
        {"twin", GW_BF16, 2, {3, 5}, .data = bytes.data + 3},
        {"twin", GW_F16, 8, {1, 2, 1, 3, 1, 2, 1, 2}, .data = bytes.data + 4},
        {"größe", GW_I32, 1, {large}, .data = bytes.data + 5},
    };
    for (size_t i = 7; i < MANY_ARRAYS; i++)
        arrays[i] = (gw_array){"more", (int)(i % 6), 1, {i % 70}, .data = bytes.data + i};
    const size_t counts[] = {7, 0, 2, MANY_ARRAYS, 6};
    gw_outbox *outbox = outbox_of(r);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        gw_parcel parcel = {i ? "model_para" : NULL, UINT64_MAX - i, arrays, counts[i]};
        OK(gw_outbox_send(outbox, r->next, &parcel, WAIT));
    }
    gw_box_options options = GW_BOX_OPTIONS;
    options.peers = &r->previous;
    options.peer_count = 1;
    gw_inbox *inbox;
    OK(gw_inbox_open(r->comm, PARCEL_TAG, &options, &inbox));
    gw_delivery got[COUNT_OF(counts)];
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        got[i] = EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, r->previous, UINT64_MAX - i);
    gw_inbox_close(inbox);
    OK(gw_outbox_close(outbox, WAIT));

    gw_array found;
    OK(gw_delivery_find(&got[0], "twin", GW_BF16, &found));
    RETURNS(gw_delivery_find(&got[0], "twin", GW_F16, &found), -EPROTO);
    ERROR_MENTIONS("bf16");
    RETURNS(gw_delivery_find(&got[0], "more", GW_F32, &found), -ENOENT);
    ERROR_NAMES_RANK(r->previous);
    for (size_t i = COUNT_OF(counts); i-- > 0;) {
        CHECK(strcmp(got[i].type, i ? "model_para" : "") == 0);
        check_arrays(&got[i], arrays, counts[i]);
        gw_delivery_release(&got[i]);
        gw_delivery_release(&got[i]);
    }
    RETURNS(gw_delivery_find(&got[0], "twin", GW_BF16, &found), -ENOENT);
    buffer_free(&bytes);
}

static void parcel_goes_to_a_list_or_all_neighbours(struct rank *r)
{
    gw_box_options ring = GW_BOX_OPTIONS;
    ring.graph = "ring";
    gw_outbox *outbox;
    gw_inbox *inbox;
    gw_delivery got;
    OK(gw_outbox_open(r->comm, PARCEL_TAG, &ring, &outbox));
    OK(gw_inbox_open(r->comm, PARCEL_TAG, &ring, &inbox));
    SHIP(r, outbox, GW_ALL_NEIGHBOURS, 1, LARGE_BYTES);
    OK(gw_outbox_end_epoch(outbox, 0, WAIT));
    got = EXPECT(inbox, r->next, GW_EVENT_PARCEL, r->next, 1);
    UNPACK(got, LARGE_BYTES);
    TAKE(inbox, r->previous, 1, LARGE_BYTES);
    EXPECT(inbox, GW_ANY_PEER, GW_EVENT_EPOCH_END, GW_ANY_PEER, 0);
    RETURNS(gw_inbox_next(inbox, (r->id + 2) % 4, 0, &got), -EINVAL);
    gw_inbox_close(inbox);
    OK(gw_outbox_flush(outbox, WAIT));
    MEET(r);

    /* Had a rank got anything that was not for it, that would come first. */
    inbox = inbox_of(r);
    if (r->id == 0) {
        OK(gw_outbox_send_list(outbox, NULL, 0, &(gw_parcel){.round = 2}, WAIT));
        OK(gw_outbox_send_list(outbox, (int[]){3, 2}, 2, &(gw_parcel){.round = 3}, WAIT));
        OK(gw_outbox_send_list(outbox, (int[]){1, 2, 3}, 3, &(gw_parcel){.round = 4}, WAIT));
    }
    for (uint64_t round = r->id == 1 ? 4 : 3; r->id > 0 && round <= 4; round++) {
        got = EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, 0, round);
        gw_delivery_release(&got);
    }
    MEET(r);
    gw_inbox_close(inbox);
    OK(gw_outbox_close(outbox, WAIT));
}

static const char *const codecs[] = {"none", "qsgd", "topk:0.1+int8", "zstd"};

/* A second encoding would round otherwise, and leave other feedback. */
static uint64_t send_coded(struct rank *r, gw_outbox *outbox, const float *values, size_t count)
{
    gw_array arrays[COUNT_OF(codecs)];
    gw_coder *twins[COUNT_OF(codecs)];
    uint64_t expected = 0;
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        size_t kept = is_sparse(codecs[i]) ? count : 0, bytes;
        arrays[i] = (gw_array){codecs[i], GW_F32, 2, {2, count / 2}, .data = values};
        arrays[i].coder = coder_with_feedback(r, codecs[i], kept, GW_F32);
        twins[i] = coder_with_feedback(r, codecs[i], kept, GW_F32);
        struct buffer coded = buffer_new(r, HEAP, gw_coded_bound(twins[i], count, GW_F32), 0);
        struct buffer decoded = buffer_new(r, HEAP, 4 * count, 0);
        OK(gw_coded_encode(twins[i], values, count, GW_F32, coded.data, coded.bytes, &bytes));
        OK(gw_coded_decode(twins[i], coded.data, bytes, decoded.data, count, GW_F32, NULL));
        expected = digest(expected, decoded.data, decoded.bytes);
        buffer_free(&coded);
        buffer_free(&decoded);
    }
    gw_parcel parcel = {"update", 1, arrays, COUNT_OF(arrays)};
    RETURNS(gw_outbox_send_list(outbox, (int[]){1, 1}, 2, &parcel, WAIT), -EINVAL);
    OK(gw_outbox_send_list(outbox, (int[]){1, 2}, 2, &parcel, WAIT));
    for (size_t i = 0; i < COUNT_OF(codecs); i++) {
        struct buffer ours = saved_state(r, arrays[i].coder), once = saved_state(r, twins[i]);
        CHECK(i == 0 || same_bytes(&ours, &once));
        buffer_free(&ours);
        buffer_free(&once);
        gw_coder_close(arrays[i].coder);
        gw_coder_close(twins[i]);
    }
    return expected;
}

/* Rank 3 gets the parcel from rank 2, which sends it on without decoding. */
static void parcel_is_encoded_once(struct rank *r)
{
    size_t count = 40000;
    struct buffer values = tensor_of(r, r->id, count, GW_F32, 1);
    gw_outbox *outbox = outbox_of(r);
    gw_inbox *inbox = inbox_of(r);
    uint64_t sum = r->id == 0 ? send_coded(r, outbox, (float *)values.data, count) : 0;
    if (r->id > 0) {
        gw_coder *coder = coder_of(r, "none");
        gw_delivery got = EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, r->id == 3 ? 2 : 0, 1);
        gw_array arrays[COUNT_OF(codecs)];
        for (size_t i = 0; i < COUNT_OF(codecs); i++) {
            OK(gw_delivery_find(&got, codecs[i], GW_F32, &arrays[i]));
            CHECK(i == 0 ? arrays[i].data && !arrays[i].coded : !arrays[i].data && arrays[i].coded);
            CHECK(is_lossless(codecs[i]) || i == 0 || arrays[i].coded_bytes < values.bytes / 3);
            RETURNS(gw_array_read(coder, &arrays[i], values.data, count - 1), -EMSGSIZE);
            OK(gw_array_read(i ? coder : NULL, &arrays[i], values.data, count));
            sum = digest(sum, values.data, values.bytes);
        }
        if (r->id == 2)
            OK(gw_outbox_send(outbox, 3, &(gw_parcel){got.type, 1, arrays, got.array_count}, WAIT));
        RETURNS(gw_array_read(NULL, &arrays[1], values.data, count), -EINVAL);
        arrays[1].shape[0] = 1;
        RETURNS(gw_array_read(coder, &arrays[1], values.data, count), -EBADMSG);
        gw_delivery_release(&got);
        gw_coder_close(coder);
    }
    AGREE(r, sum);
    gw_inbox_close(inbox);
    OK(gw_outbox_close(outbox, WAIT));
    buffer_free(&values);
}

static void refuse_bad_options(struct rank *r)
{
    size_t size = sizeof(gw_box_options);
    const gw_box_options bad[] = {
        {.size = 0},
        {size, .peer_count = 1},
        {size, (int[]){r->size}, .peer_count = 1},
        {size, (int[]){0, 0}, .peer_count = 2},
        {size, (int[]){0}, 1, .graph = "ring"},
        {size, .graph = "no such graph"},
        {size, .graph = "given"},
        {size, .graph = "epidemic:1"},
        {size, .window = 4097},
    };
    gw_outbox *outbox;
    gw_inbox *inbox;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        check_context("options %zu", i);
        RETURNS(gw_outbox_open(r->comm, 1, &bad[i], &outbox), -EINVAL);
        RETURNS(gw_inbox_open(r->comm, 1, &bad[i], &inbox), -EINVAL);
        CHECK(!outbox && !inbox);
    }
    RETURNS(gw_inbox_open(r->comm, GW_ANY_TAG, NULL, &inbox), -EINVAL);
    RETURNS(gw_inbox_open(NULL, 1, NULL, &inbox), -EINVAL);
    RETURNS(gw_inbox_open(r->comm, 1, NULL, NULL), -EINVAL);
    RETURNS(gw_outbox_open(r->comm, 1, NULL, NULL), -EINVAL);
}

static void refuse_bad_parcels(struct rank *r, gw_outbox *outbox, gw_coder *lossy)
{
    static const int64_t data[4];
    const gw_array bad[] = {
        {"odd", 6, .data = data},
        {"odd", -1, .data = data},
        {"odd", GW_F32, GW_DIMENSIONS_MAX + 1, .data = data},
        {"odd", GW_F32, 1, {(size_t)-1}, .data = data},
        {"odd", GW_F32, 3, {(size_t)1 << 32, (size_t)1 << 32, 0}, .data = data},
        {"odd", GW_F32, 1, {1}, .data = NULL},
        {"odd", GW_I64, .data = data, .coder = lossy},
        {"odd", GW_BYTES, .data = data, .coder = lossy},
        {"odd", GW_F32, .data = data, .coded = data, .coded_bytes = 8},
        {"odd", GW_F32, 1, {1 << 30}, .coded = data, .coded_bytes = 8},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        check_context("array %zu", i);
        RETURNS(gw_outbox_send(outbox, r->next, &(gw_parcel){"", 0, &bad[i], 1}, 0), -EINVAL);
        ERROR_MENTIONS("\"odd\"");
    }
    gw_parcel plain = {0};
    RETURNS(gw_outbox_send(outbox, r->next, &(gw_parcel){.array_count = 1}, 0), -EINVAL);
    RETURNS(gw_outbox_send(outbox, r->next, NULL, 0), -EINVAL);
    RETURNS(gw_outbox_send(outbox, r->size, &plain, 0), -EINVAL);
    RETURNS(gw_outbox_send(outbox, GW_ANY_PEER, &plain, 0), -EINVAL);
    RETURNS(gw_outbox_send(outbox, r->next, &plain, NAN), -EINVAL);
    RETURNS(gw_outbox_send(NULL, GW_ALL_NEIGHBOURS, &plain, 0), -EINVAL);
    RETURNS(gw_outbox_send_list(outbox, NULL, 1, &plain, 0), -EINVAL);
}

static void parcel_refusals_harm_nothing(struct rank *r)
{
    refuse_bad_options(r);
    gw_outbox *outbox = outbox_of(r);
    gw_inbox *inbox = inbox_of(r);
    gw_coder *lossy = coder_of(r, "int8");
    gw_delivery got;
    refuse_bad_parcels(r, outbox, lossy);
    RETURNS(gw_inbox_next(inbox, GW_ANY_PEER, 0, NULL), -EINVAL);
    RETURNS(gw_inbox_next(NULL, GW_ANY_PEER, 0, &got), -EINVAL);
    RETURNS(gw_inbox_next(inbox, r->size, 0, &got), -EINVAL);
    RETURNS(gw_inbox_next(inbox, GW_ANY_PEER, 0, &got), -ETIMEDOUT);
    RETURNS(gw_inbox_next(inbox, r->previous, 0.01, &got), -ETIMEDOUT);
    ERROR_NAMES_RANK(r->previous);
    MEET(r);

    float values[] = {1, NAN}, read[2];
    gw_array arrays[] = {{"bad", GW_F32, 1, {2}, values, .coder = lossy},
                         {"good", GW_F32, 1, {1}, values, .coder = lossy}};
    SEND(r, r->next, PARCEL_TAG, 100, 5);
    RETURNS(gw_outbox_send(outbox, r->next, &(gw_parcel){"", 9, arrays, 2}, WAIT), -EDOM);
    ERROR_MENTIONS("\"bad\"");
    RETURNS(gw_inbox_next(inbox, GW_ANY_PEER, WAIT, &got), -EBADMSG);
    ERROR_NAMES_RANK(r->previous);
    CHECK(got.sender == r->previous && got.bytes == 100 && got.array_count == 0);
    HOLDS(got.message, 100, 5);
    got = EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, r->previous, 9);
    OK(gw_delivery_array(&got, 0, &arrays[0]));
    RETURNS(gw_array_read(lossy, &arrays[0], read, 2), -EDOM);
    OK(gw_delivery_array(&got, 1, &arrays[1]));
    OK(gw_array_read(lossy, &arrays[1], read, 2));
    CHECK(fabsf(read[0] - 1) < 0.01F);
    gw_delivery_release(&got);
    gw_coder_close(lossy);
    gw_inbox_close(inbox);
    OK(gw_outbox_close(outbox, WAIT));
}

/* In a group whose ranks are the other way round, and in the whole job. */
static void parcel_boxes_outlive_their_communicator(struct rank *r)
{
    gw_comm *comms[] = {NULL, r->comm};
    OK(gw_split(r->comm, 0, -r->id, &comms[0]));
    for (size_t i = 0; i < COUNT_OF(comms); i++) {
        int other = 1 - gw_rank(comms[i]);
        gw_outbox *outbox, *unheard;
        gw_inbox *inbox;
        OK(gw_outbox_open(comms[i], PARCEL_TAG, NULL, &outbox));
        OK(gw_outbox_open(comms[i], PARCEL_TAG + 1, NULL, &unheard));
        OK(gw_inbox_open(comms[i], PARCEL_TAG, NULL, &inbox));
        SHIP(r, unheard, other, 0, LARGE_BYTES);
        SHIP(r, outbox, GW_ALL_NEIGHBOURS, i, 10);
        gw_delivery got = EXPECT(inbox, GW_ANY_PEER, GW_EVENT_PARCEL, other, i);
        MEET(r);
        if (r->id == 0) {
            EXPECT(inbox, GW_ANY_PEER, GW_EVENT_CLOSED, other, 0);
            RETURNS(gw_inbox_next(inbox, GW_ANY_PEER, WAIT, &got), -ECONNRESET);
            ERROR_NAMES_RANK(1);
            RETURNS(gw_outbox_flush(unheard, WAIT), -ECONNRESET);
        }
        OK(gw_close(comms[i]));
        RETURNS(gw_inbox_next(inbox, GW_ANY_PEER, 0, &got), -EBADF);
        RETURNS(gw_outbox_end_epoch(outbox, 0, 0), -EBADF);
        gw_inbox_close(inbox);
        OK(gw_outbox_close(outbox, WAIT));
        OK(gw_outbox_close(unheard, WAIT));
    }
    r->comm = NULL;
}

const struct test_case parcel_cases[] = {
    CASE(parcel_arrives_whole, 2),
    VARIANT(parcel_arrives_whole, "at_its_sender", 0, 1),
    CASE(parcel_goes_to_a_list_or_all_neighbours, 4),
    CASE(parcel_is_encoded_once, 4),
    CASE(parcel_refusals_harm_nothing, 2),
    CASE(parcel_boxes_outlive_their_communicator, 2),
    END_OF_CASES,
};
