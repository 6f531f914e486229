/* Neighbour averaging against a double-precision model. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conformance/cases.h"
#include "tests/support/averaging.h"
#include "tests/support/numbers.h"

static const char *const codecs[] = {"none", "bf16", "fp16", "int8"};

static void every_codec_and_type(struct rank *r, const char *graph, size_t count)
{
    for (size_t codec = 0; codec < COUNT_OF(codecs); codec++) {
        for (gw_dtype type = GW_F32; type <= GW_F16; type++) {
            enum memory memory = (codec + type + r->id / 2) % 2 ? POOL : HEAP;
            struct averaging a = averaging_open(r, graph, codecs[codec], type, count, memory);
            averaging_round(&a, 1);
            averaging_round(&a, 2);
            averaging_close(&a);
        }
    }
}

static void gossip_ring(struct rank *r)
{
    every_codec_and_type(r, "ring", 301 + scaled(r, 39000));
}

static void gossip_full(struct rank *r)
{
    every_codec_and_type(r, "full", 301 + scaled(r, 39000));
}

static void gossip_lengths(struct rank *r)
{
    const size_t counts[] = {0, 1, 2, 15, 255, 256, 257, 4096, 4097, 16383, 16384, 16385, 65537};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        for (size_t codec = 0; codec < COUNT_OF(codecs); codec++) {
            struct averaging a = averaging_open(r, "ring", codecs[codec], GW_F32, counts[i],
                                                (i + codec) % 2 ? POOL : HEAP);
            averaging_round(&a, i);
            averaging_close(&a);
        }
    }
}

/* Ranks may keep the tensor in different memory, and elsewhere in each round, for the same bits. */
static void gossip_beyond_the_pool(struct rank *r)
{
    size_t count = scaled(r, 3 * FIRST_POOL_BYTES / sizeof(float)) + 3;
    struct averaging a = averaging_open(r, "ring", codecs[r->variant], GW_F32, count, POOL);
    struct buffer input = buffer_new(r, HEAP, a.x.bytes, 0);
    averaging_fill(&a, 1);
    memcpy(input.data, a.x.data, input.bytes);
    averaging_round(&a, 1);
    for (int turn = 0; turn < 3; turn++) {
        enum memory memory = turn == 2 || (turn + r->id) % 2 ? HEAP : POOL;
        struct buffer x = buffer_new(r, memory, input.bytes, 4 * (size_t)turn);
        memcpy(x.data, input.data, input.bytes);
        OK(gw_gossip_average(a.gossip, x.data));
        CHECK_THAT(memcmp(x.data, a.x.data, x.bytes) == 0, "turn %d gave other bits", turn);
        buffer_free(&x);
    }
    buffer_free(&input);
    averaging_close(&a);
}

/* Fast ranks run into the next round while slow ones are still in the last. */
static void gossip_uneven_pace(struct rank *r)
{
    struct averaging small = averaging_open(r, "ring", "none", GW_F32, 16, HEAP);
    struct averaging large = averaging_open(r, "ring", "int8", GW_F32, striped(70000), POOL);
    for (uint64_t round = 0; round < 30 + scaled(r, 300); round++) {
        if (noise_bits(0, r->id, round) % 16 == 0)
            sleep_seconds(0.002);
        averaging_round(round % 16 == 5 ? &large : &small, round);
    }
    averaging_close(&small);
    averaging_close(&large);
}

static void mean_over_ranks(struct averaging *a, double *mean)
{
    for (size_t i = 0; i < a->count; i++)
        mean[i] = load_float(a->type, a->x.data, i);
    OK(gw_allreduce(a->rank->comm, mean, mean, a->count, GW_F64, GW_MEAN));
}

/* However coarse the codec, the mean moves by rounding alone, and the ranks close in on it. */
static void gossip_keeps_the_mean(struct rank *r)
{
    enum {
        COUNT = 1000,
        ROUNDS = 40
    };
    double before[COUNT];
    double after[COUNT];
    for (size_t codec = 0; codec < COUNT_OF(codecs); codec++) {
        struct averaging a = averaging_open(r, "ring", codecs[codec], GW_F32, COUNT, POOL);
        averaging_fill(&a, codec);
        mean_over_ranks(&a, before);
        for (int round = 0; round < ROUNDS; round++)
            OK(gw_gossip_average(a.gossip, a.x.data));
        mean_over_ranks(&a, after);
        for (size_t i = 0; i < COUNT; i++) {
            CHECK_THAT(fabs(after[i] - before[i]) <= ROUNDS * epsilon_of(GW_F32),
                       "mean %zu went from %.9g to %.9g", i, before[i], after[i]);
            CHECK(fabs(load_float(GW_F32, a.x.data, i) - after[i]) <=
                  2 * averaging_tolerance(&a) + 1e-5);
        }
        averaging_close(&a);
    }
}

/* A scale of 0 must not turn into NaN. */
static void gossip_of_zeros(struct rank *r)
{
    for (size_t codec = 0; codec < COUNT_OF(codecs); codec++) {
        struct averaging a = averaging_open(r, "full", codecs[codec], GW_F32, 700, HEAP);
        memset(a.x.data, 0, a.x.bytes);
        OK(gw_gossip_average(a.gossip, a.x.data));
        for (size_t i = 0; i < a.count; i++)
            CHECK(load_float(GW_F32, a.x.data, i) == 0);
        averaging_close(&a);
    }
}

static void gossip_codecs_shrink_the_wire(struct rank *r)
{
    static const double shares[] = {1, 0.5, 0.5, 0.25};
    for (size_t codec = 0; codec < COUNT_OF(codecs); codec++) {
        struct averaging a = averaging_open(r, "ring", codecs[codec], GW_F32, 200000, HEAP);
        uint64_t before;
        uint64_t after;
        OK(gw_counter(r->comm, "wire_bytes_sent", &before));
        averaging_round(&a, codec);
        OK(gw_barrier(r->comm));
        OK(gw_counter(r->comm, "wire_bytes_sent", &after));
        double share = (double)(after - before) / (double)a.x.bytes;
        CHECK_THAT(share >= shares[codec] && share <= shares[codec] + 0.02, "it is %g", share);
        averaging_close(&a);
    }
}

static void gossip_neighbours_fit_the_capacity(struct rank *r)
{
    struct averaging a = averaging_open(r, "full", "none", GW_F64, 1, HEAP);
    int ranks[2] = {-1, -1};
    double weights[2] = {-1, -1};
    EQUAL(gw_gossip_neighbours(a.gossip, ranks, NULL, 1), 2);
    EQUAL(gw_gossip_neighbours(a.gossip, NULL, weights, 1), 2);
    EQUAL(ranks[0], r->id == 0 ? 1 : 0);
    CHECK(fabs(weights[0] - 1.0 / 3) < 1e-15);
    CHECK(ranks[1] == -1 && weights[1] == -1);
    EQUAL(gw_gossip_lost(a.gossip, ranks, 2), 0);
    averaging_close(&a);
}

/* ---- Graphs from files ---- */

static void write_edge(FILE *file, int from, int to)
{
    fprintf(file, "%d %d\n%d %d\n", from, to, to, from);
}

static void write_star(FILE *file)
{
    fputs("6\n", file);
    for (int leaf = 1; leaf < 6; leaf++)
        write_edge(file, 0, leaf);
}

/* A triangle with a tail of two. */
static void write_uneven(FILE *file)
{
    fputs("5\n", file);
    write_edge(file, 4, 1);
    write_edge(file, 1, 3);
    write_edge(file, 3, 4);
    write_edge(file, 3, 0);
    write_edge(file, 0, 2);
}

static void write_regular_96(FILE *file)
{
    fputs("96\n", file);
    for (int node = 0; node < 96; node++) {
        write_edge(file, node, (node + 1) % 96);
        write_edge(file, node, (node + 22) % 96);
    }
}

/* One element on this rank after some rounds, by running the whole graph in the model. */
static double model_after(const struct averaging *a, int rounds, uint64_t seed, size_t index)
{
    int size = a->rank->size;
    double now[BOARD_RANKS];
    double next[BOARD_RANKS];
    for (int rank = 0; rank < size; rank++)
        now[rank] = averaging_input(a, seed, rank, index);
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < size; i++) {
            next[i] = 0;
            for (int j = 0; j < size; j++)
                next[i] += a->weights[i * size + j] * now[j];
        }
        memcpy(now, next, (size_t)size * sizeof *now);
    }
    return now[a->rank->id];
}

static void follow_many_rounds(struct rank *r, const char *graph, gw_dtype type)
{
    enum {
        ROUNDS = 10
    };
    struct averaging a = averaging_open(r, graph, "none", type, 101 + scaled(r, 20000), POOL);
    averaging_fill(&a, 3);
    for (int round = 0; round < ROUNDS; round++)
        OK(gw_gossip_average(a.gossip, a.x.data));
    for (size_t i = 0; i < a.count; i += a.count / 10) {
        double found = load_float(type, a.x.data, i);
        double model = model_after(&a, ROUNDS, 3, i);
        CHECK_THAT(fabs(found - model) <= ROUNDS * averaging_tolerance(&a) * averaging_amplitude(i),
                   "element %zu is %.17g, not %.17g", i, found, model);
    }
    averaging_close(&a);
}

static void gossip_file(struct rank *r)
{
    char graph[PATH_MAX + 8];
    snprintf(graph, sizeof graph, "file:%s", r->edges);
    every_codec_and_type(r, graph, 301 + scaled(r, 60000 / (size_t)r->size));
    follow_many_rounds(r, graph, GW_F32);
    follow_many_rounds(r, graph, GW_F64);
}

const struct test_case gossip_cases[] = {
    VARIANT(gossip_ring, "2", 0, 2),
    VARIANT(gossip_ring, "5", 0, 5),
    CASE(gossip_full, 4),
    VARIANT(gossip_lengths, "2", 0, 2),
    VARIANT(gossip_lengths, "3", 0, 3),
    VARIANT(gossip_beyond_the_pool, "none_2", 0, 2),
    VARIANT(gossip_beyond_the_pool, "none_3", 0, 3),
    VARIANT(gossip_beyond_the_pool, "int8_2", 3, 2),
    CASE(gossip_uneven_pace, 4),
    CASE(gossip_keeps_the_mean, 5),
    CASE(gossip_of_zeros, 2),
    CASE(gossip_codecs_shrink_the_wire, 2),
    CASE(gossip_neighbours_fit_the_capacity, 3),
    VARIANT(gossip_file, "star", 0, 6, .write_graph = write_star),
    VARIANT(gossip_file, "uneven", 0, 5, .write_graph = write_uneven),
    VARIANT(gossip_file, "regular_96", 0, 96, .write_graph = write_regular_96),
    END_OF_CASES,
};
