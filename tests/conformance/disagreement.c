/* Whatever two ranks disagree on, every rank's error shows both sides. */
#include "tests/conformance/cases.h"
#include "tests/support/buffer.h"
#include "tests/support/calls.h"

#define MANY (2 * SLOT_BYTES)

struct side {
    enum call call;
    size_t count;
    gw_dtype type;
};

static void check_side_is_shown(struct side side)
{
    char text[96];
    if (side.call < CALLS_WITH_TENSORS)
        snprintf(text, sizeof text, "made %s(%zu x %s", call_name(side.call), side.count,
                 side.type == GW_F32 ? "f32" : "f16");
    else
        snprintf(text, sizeof text, "made %s as", call_name(side.call));
    ERROR_MENTIONS(text);
}

/* The last rank is the odd one, and the root. */
static void disagree(struct rank *r, struct buffer buffers[2], struct side usual, struct side odd)
{
    struct side own = r->id == r->size - 1 ? odd : usual;
    gw_comm *group;
    OK(gw_split(r->comm, 0, 0, &group));
    check_context("%s of %zu against %s of %zu", call_name(usual.call), usual.count,
                  call_name(odd.call), odd.count);
    RETURNS(make_call(group, own.call, buffers[0].data, buffers[1].data, own.count, own.type),
            -EPROTO);
    check_side_is_shown(usual);
    check_side_is_shown(odd);
    ERROR_NAMES_RANK(r->size - 1);
    MEET(r);
    OK(gw_close(group));
}

static void disagreement_between_any_two_calls(struct rank *r)
{
    size_t bytes = MANY * sizeof(float) * (size_t)r->size;
    struct buffer buffers[] = {buffer_new(r, POOL, bytes, 0), buffer_new(r, POOL, bytes, 0)};
    for (size_t count = 8; count <= MANY; count *= MANY / 8) {
        for (enum call call = 0; call < CALLS; call++) {
            struct side usual = {call, count, GW_F32};
            for (enum call other = 0; other < CALLS; other++)
                if (other != call)
                    disagree(r, buffers, usual, (struct side){other, count, GW_F32});
            if (call >= CALLS_WITH_TENSORS)
                continue;
            disagree(r, buffers, usual, (struct side){call, count, GW_F16});
            disagree(r, buffers, usual, (struct side){call, count - 1, GW_F32});
            disagree(r, buffers, usual, (struct side){call, 0, GW_F32});
            disagree(r, buffers, usual, (struct side){call, MANY + 8 - count, GW_F32});
        }
    }
    buffer_free(&buffers[0]);
    buffer_free(&buffers[1]);
}

static void disagreement_on_reduction_or_root(struct rank *r)
{
    float x[4] = {0};
    gw_comm *group;
    OK(gw_split(r->comm, 0, 0, &group));
    RETURNS(gw_allreduce(group, x, x, 4, GW_F32, r->id ? GW_MAX : GW_MEAN), -EPROTO);
    ERROR_MENTIONS("f32, max)");
    ERROR_MENTIONS("f32, mean)");
    MEET(r);
    OK(gw_close(group));
    RETURNS(gw_broadcast(r->comm, x, 4, GW_F32, r->id), -EPROTO);
    ERROR_MENTIONS("root 0");
    ERROR_MENTIONS("root 1");
    MEET(r);
}

struct handle {
    gw_gossip_options options;
    gw_tensor third; /* of five, or of four if `shorter` */
    bool alone, shorter;
    const char *shown;
};

static const struct handle handles[][2] = {
    {{.third = {.count = 8}, .alone = true, .shown = "8 x f32"},
     {.third = {.count = 9}, .alone = true, .shown = "9 x f32"}},
    {{.third = {8, GW_F16, NULL}, .alone = true, .shown = "x f16"},
     {.third = {8, GW_BF16, NULL}, .alone = true, .shown = "x bf16"}},
    {{.options.codec = "topk:0.5", .third = {.count = 8}, .alone = true, .shown = "codec topk:0.5"},
     {.options.codec = "topk:0.25",
      .third = {.count = 8},
      .alone = true,
      .shown = "codec topk:0.25"}},
    {{.options.graph = "ring", .shown = "graph ring"},
     {.options.graph = "star", .shown = "graph star"}},
    {{.options.seed = 1, .shown = "seed 1"}, {.options.seed = 2, .shown = "seed 2"}},
    {{.options.name = "left", .shown = "\"left\""},
     {.options.name = "right", .shown = "\"right\""}},
    {{.shown = "seed 0)"}, {.options.deadline = 1, .shown = "a deadline"}},
    {{.shown = "seed 0)"}, {.options.push_sum = 1, .shown = "push-sum"}},
    {{.third = {.count = 8}, .shown = "tensor 2 is 8 x f32"},
     {.third = {.count = 9}, .shown = "tensor 2 is 9 x f32"}},
    {{.third = {8, GW_F32, "int8"}, .shown = "tensor 2 is 8 x f32 with codec int8"},
     {.third = {8, GW_F64, NULL}, .shown = "tensor 2 is 8 x f64 with codec none"}},
    {{.shown = "tensor 4 is 5 x f32"}, {.shorter = true, .shown = "tensor 4 is missing"}},
    {{.third = {.count = 8}, .alone = true, .shown = "8 x f32"}, {.shown = "tensor 0 is 1 x f32"}},
};

static void disagreement_on_a_handle(struct rank *r)
{
    for (size_t i = 0; i < COUNT_OF(handles); i++) {
        struct handle own = handles[i][r->id == r->size - 1];
        gw_tensor tensors[] = {{.count = 1}, {.count = 2}, own.third, {.count = 4}, {.count = 5}};
        gw_gossip *gossip;
        own.options.size = sizeof own.options;
        RETURNS(gw_gossip_open_list(r->comm, &own.options, own.alone ? &own.third : tensors,
                                    own.alone ? 1 : COUNT_OF(tensors) - own.shorter, &gossip),
                -EPROTO);
        ERROR_MENTIONS(handles[i][0].shown);
        ERROR_MENTIONS(handles[i][1].shown);
        ERROR_NAMES_RANK(r->size - 1);
    }
    OK(gw_barrier(r->comm));
}

static void refuse_and_take(struct rank *r, enum memory memory, size_t bytes)
{
    struct buffer in = buffer_new(r, memory, bytes, 0);
    char sizes[80];
    gw_status status;
    RETURNS(gw_recv(r->comm, GW_ANY_PEER, 1, in.data, bytes - 1, &status), -EMSGSIZE);
    snprintf(sizes, sizeof sizes, "has %zu bytes, and the buffer only %zu", bytes, bytes - 1);
    ERROR_MENTIONS(sizes);
    ERROR_NAMES_RANK(0);
    DESCRIBES(status, 0, 1, bytes);
    CHECK(is_blank(in.data, bytes));
    OK(gw_recv(r->comm, 0, 1, in.data, bytes, NULL));
    HOLDS(in.data, bytes, bytes);
    buffer_free(&in);
}

/* From and into each kind of memory. The largest is striped if there are lanes. */
static void message_too_long_is_received_again(struct rank *r)
{
    static const size_t lengths[] = {100, EAGER_BYTES, LARGE_BYTES, MIB + 1};
    for (size_t i = 0; i < 4 * COUNT_OF(lengths); i++) {
        size_t bytes = lengths[i / 4];
        check_context("turn %zu", i);
        if (r->id == 1) {
            refuse_and_take(r, i & 1 ? POOL : HEAP, bytes);
            continue;
        }
        struct buffer out = buffer_of(r, i & 2 ? POOL : HEAP, bytes, bytes);
        OK(gw_send(r->comm, 1, 1, out.data, bytes));
        blank(out.data, bytes);
        buffer_free(&out);
    }
}

const struct test_case disagreement_cases[] = {
    CASE(disagreement_between_any_two_calls, 2, .flags = ONLY_BY_NAME),
    CASE(disagreement_on_reduction_or_root, 2, .flags = ONLY_BY_NAME),
    CASE(disagreement_on_a_handle, 4, .flags = ONLY_BY_NAME),
    CASE(message_too_long_is_received_again, 2),
    END_OF_CASES,
};
