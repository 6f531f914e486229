#include "tests/support/averaging.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/numbers.h"

/* ---- The graph ---- */

static void connect_nodes(double *matrix, int size, long from, long to)
{
    CHECK(from >= 0 && from < size && to >= 0 && to < size);
    if (from != to)
        matrix[from * size + to] = matrix[to * size + from] = 1;
}

static void read_edges(double *matrix, int size, const char *path)
{
    FILE *file = fopen(path, "r");
    CHECK_THAT(file, "cannot read %s", path);
    char line[100];
    CHECK(fgets(line, sizeof line, file));
    while (fgets(line, sizeof line, file)) {
        char *rest;
        long from = strtol(line, &rest, 10);
        if (rest != line)
            connect_nodes(matrix, size, from, strtol(rest, NULL, 10));
    }
    fclose(file);
}

static void weigh_edges(double *matrix, int size)
{
    double degrees[BOARD_RANKS] = {0};
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            degrees[i] += matrix[i * size + j];
    for (int i = 0; i < size; i++) {
        double given = 0;
        for (int j = 0; j < size; j++) {
            matrix[i * size + j] /= 1 + fmax(degrees[i], degrees[j]);
            given += matrix[i * size + j];
        }
        matrix[i * size + i] = 1 - given;
    }
}

static double *weights_of(const char *graph, int size)
{
    double *matrix = calloc((size_t)size * (size_t)size, sizeof *matrix);
    CHECK(matrix);
    if (strncmp(graph, "file:", 5) == 0)
        read_edges(matrix, size, graph + 5);
    for (int i = 0; i < size; i++)
        for (int j = 0; j < size; j++)
            if (strcmp(graph, "full") == 0 || (strcmp(graph, "ring") == 0 && j == (i + 1) % size))
                connect_nodes(matrix, size, i, j);
    weigh_edges(matrix, size);
    return matrix;
}

static const double *own_weights(const struct averaging *a)
{
    return a->weights + (size_t)a->rank->id * (size_t)a->rank->size;
}

static void check_neighbours(const struct averaging *a)
{
    int ranks[BOARD_RANKS];
    double weights[BOARD_RANKS];
    int count = gw_gossip_neighbours(a->gossip, ranks, weights, BOARD_RANKS);
    int seen = 0;
    for (int peer = 0; peer < a->rank->size; peer++) {
        if (peer == a->rank->id || own_weights(a)[peer] == 0)
            continue;
        CHECK(seen < count);
        EQUAL(ranks[seen], peer);
        CHECK(fabs(weights[seen] - own_weights(a)[peer]) < 1e-15);
        seen++;
    }
    EQUAL(count, seen);
}

/* ---- The handle ---- */

static void describe(const struct averaging *a)
{
    check_context("%s, codec %s, %zu x %s in the %s", a->graph, a->codec, a->count,
                  type_name(a->type), memory_name(a->x.memory));
}

struct averaging averaging_open(struct rank *r, const char *graph, const char *codec, gw_dtype type,
                                size_t count, enum memory memory)
{
    size_t element = gw_dtype_size(type);
    struct averaging a = {.rank = r, .graph = graph, .codec = codec, .type = type, .count = count};
    a.x = buffer_new(r, memory, count * element, count % 4 * element);
    a.weights = weights_of(graph, r->size);
    describe(&a);
    OK(gw_gossip_open(r->comm, graph, codec, count, type, &a.gossip));
    check_neighbours(&a);
    return a;
}

void averaging_close(struct averaging *a)
{
    STEP(gw_gossip_close(a->gossip));
    buffer_free(&a->x);
    free(a->weights);
}

/* ---- The model ---- */

double averaging_amplitude(size_t index)
{
    /* One scale for the whole tensor would lose the quiet stretches. */
    static const double amplitudes[] = {1, 1.0 / 16, 64};
    return amplitudes[index / 4096 % COUNT_OF(amplitudes)];
}

double averaging_input(const struct averaging *a, uint64_t seed, int rank, size_t index)
{
    return round_to(a->type, noise(seed, rank, index) * averaging_amplitude(index));
}

void averaging_fill(struct averaging *a, uint64_t seed)
{
    describe(a);
    for (size_t i = 0; i < a->count; i++)
        store_float(a->type, a->x.data, i, averaging_input(a, seed, a->rank->id, i));
}

/* The widest gap between the values that a codec can send, from -1 to 1. */
static double quantisation_step(const char *codec)
{
    if (strcmp(codec, "bf16") == 0)
        return epsilon_of(GW_BF16) / 2;
    if (strcmp(codec, "fp16") == 0)
        return epsilon_of(GW_F16) / 2;
    if (strcmp(codec, "int8") == 0)
        return 1.0 / 127;
    CHECK_THAT(strcmp(codec, "none") == 0, "the model lacks the codec %s", codec);
    return 0;
}

double averaging_tolerance(const struct averaging *a)
{
    int terms = 2 + gw_gossip_neighbours(a->gossip, NULL, NULL, 0);
    double sums = terms * epsilon_of(a->type == GW_F64 ? GW_F64 : GW_F32);
    return quantisation_step(a->codec) + sums + epsilon_of(a->type) / 2;
}

static double expected(const struct averaging *a, uint64_t seed, int absent, size_t index)
{
    const double *weights = own_weights(a);
    double sum = 0;
    for (int peer = 0; peer < a->rank->size; peer++)
        if (weights[peer] != 0)
            sum += weights[peer] *
                   averaging_input(a, seed, peer == absent ? a->rank->id : peer, index);
    return sum;
}

static double relative_error(const struct averaging *a, uint64_t seed, int absent, size_t index)
{
    return fabs(load_float(a->type, a->x.data, index) - expected(a, seed, absent, index)) /
           averaging_amplitude(index);
}

bool averaging_agrees(const struct averaging *a, uint64_t seed, int absent, size_t index)
{
    return relative_error(a, seed, absent, index) <= averaging_tolerance(a);
}

void averaging_check(const struct averaging *a, uint64_t seed, int absent)
{
    double tolerance = averaging_tolerance(a);
    for (size_t i = 0; i < a->count; i++)
        CHECK_THAT(relative_error(a, seed, absent, i) <= tolerance,
                   "element %zu is %.17g, not %.17g", i, load_float(a->type, a->x.data, i),
                   expected(a, seed, absent, i));
}

void averaging_round(struct averaging *a, uint64_t seed)
{
    averaging_fill(a, seed);
    OK(gw_gossip_average(a->gossip, a->x.data));
    EQUAL(gw_gossip_lost(a->gossip, NULL, 0), 0);
    averaging_check(a, seed, NOBODY);
}
