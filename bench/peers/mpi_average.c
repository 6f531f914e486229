/*
 * The peer: two MPI ranks average an f32 vector in place, in each way that an MPI user would try.
 * Data, checks and timing are those of `gradwire bench average`. Prints JSON Lines.
 *
 * MPI aborts the job on any failure, so its results are not looked at.
 */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/method/measure.h"
#include "bench/method/pattern.h"
#include "bench/method/slots.h"

#define KIB ((size_t)1024)

struct peer {
    int rank, partner;
    size_t count;
    struct bench_slots slots;
    float *received;
    const struct way *way;
};

struct way {
    const char *name;
    void (*average)(const struct peer *peer, float *x);
    size_t chunk_bytes; /* 0 is the whole vector */
};

static void mix(float *restrict x, const float *restrict theirs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        x[i] = 0.5F * (x[i] + theirs[i]);
}

static void by_allreduce(const struct peer *peer, float *x)
{
    size_t count = peer->count;
    MPI_Allreduce(MPI_IN_PLACE, x, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    for (size_t i = 0; i < count; i++)
        x[i] *= 0.5F;
}

/* Chunks arrive in one small buffer, and are mixed while they are still in the cache. */
static void by_sendrecv(const struct peer *peer, float *x)
{
    size_t chunk = peer->way->chunk_bytes ? peer->way->chunk_bytes / sizeof *x : peer->count;
    for (size_t first = 0; first < peer->count; first += chunk) {
        size_t count = peer->count - first < chunk ? peer->count - first : chunk;
        MPI_Sendrecv(x + first, (int)count, MPI_FLOAT, peer->partner, 0, peer->received, (int)count,
                     MPI_FLOAT, peer->partner, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        mix(x + first, peer->received, count);
    }
}

static const struct way ways[] = {
    {"MPI_Allreduce", by_allreduce, 0},
    {"MPI_Sendrecv", by_sendrecv, 0},
    {"MPI_Sendrecv, 16 KiB chunks", by_sendrecv, 16 * KIB},
    {"MPI_Sendrecv, 64 KiB chunks", by_sendrecv, 64 * KIB},
    {"MPI_Sendrecv, 128 KiB chunks", by_sendrecv, 128 * KIB},
    {"MPI_Sendrecv, 256 KiB chunks", by_sendrecv, 256 * KIB},
    {"MPI_Sendrecv, 512 KiB chunks", by_sendrecv, 512 * KIB},
    {"MPI_Sendrecv, 2 MiB chunks", by_sendrecv, 2048 * KIB},
};

static struct pattern_vector vector_in(const struct peer *peer, unsigned slot)
{
    return (struct pattern_vector){bench_slot(&peer->slots, slot), peer->count, GW_F32};
}

static void prepare(void *context, unsigned slot, uint64_t round)
{
    const struct peer *peer = context;
    pattern_fill(vector_in(peer, slot), peer->rank, round);
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    const struct peer *peer = context;
    for (unsigned slot = first_slot; slot < first_slot + count; slot++)
        peer->way->average(peer, bench_slot(&peer->slots, slot));
    return 0;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    const struct peer *peer = context;
    struct pattern_mix halves = {peer->rank, 1, &(gw_neighbour){peer->partner, 0.5}, 0};
    *wrong += pattern_check_mixed(vector_in(peer, slot), &halves, round);
    return 0;
}

static int synchronize(void *context)
{
    (void)context;
    MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}

static int combine(void *context, double *values, size_t count, enum bench_combination how)
{
    (void)context;
    MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_DOUBLE,
                  how == BENCH_TOTAL ? MPI_SUM : MPI_MAX, MPI_COMM_WORLD);
    return 0;
}

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "mpi-average: %s\n", why);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void print_result(const struct peer *peer, const struct bench_result *result)
{
    size_t bytes = peer->count * sizeof(float);
    json_t *row = json_pack("{ss ss sI sI sI}", "operation", "average", "way", peer->way->name,
                            "bytes", (json_int_t)bytes, "iterations",
                            (json_int_t)result->iterations, "wrong", (json_int_t)result->wrong);
    bench_put_times(row, &result->time, 1);
    json_dumpf(row, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(row);
}

/* Returns the number of wrong elements. */
static uint64_t measure_ways(struct bench_ranks *ranks, int rank, size_t bytes, double seconds)
{
    struct bench_limits limits = {BENCH_AUTOMATIC, BENCH_AUTOMATIC, seconds};
    size_t stride = bench_stride(bytes);
    struct peer peer = {
        .rank = rank,
        .partner = 1 - rank,
        .count = bytes / sizeof(float),
        .slots = {bench_heap_alloc(stride * bench_slots_for(bytes)), stride},
        .received = bench_heap_alloc(stride),
    };
    struct bench_work work = {
        .context = &peer,
        .slots = bench_slots_for(bytes),
        .prepare = prepare,
        .run = run,
        .check = check,
        .synchronize = synchronize,
    };
    uint64_t wrong = 0;
    for (peer.way = ways; peer.way < ways + sizeof ways / sizeof ways[0]; peer.way++) {
        struct bench_result result;
        if (peer.way->chunk_bytes >= bytes)
            continue;
        if (!peer.slots.memory || !peer.received || bench_measure(ranks, &work, &limits, &result))
            give_up("out of memory");
        if (rank == 0)
            print_result(&peer, &result);
        wrong += result.wrong;
    }
    free(peer.received);
    free(peer.slots.memory);
    return wrong;
}

static double number_between(const char *text, double least, double most)
{
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= least && number <= most))
        give_up("SECONDS must be from 1e-6 to 1e6, and BYTES from 4 to 4 * (2^31 - 1)");
    return number;
}

int main(int argc, char **argv)
{
    int rank;
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size != 2 || argc < 3)
        give_up("usage: mpirun -n 2 mpi-average SECONDS BYTES...");

    double seconds = number_between(argv[1], 1e-6, 1e6);
    struct bench_ranks ranks = {.combine = combine};
    uint64_t wrong = 0;
    for (int i = 2; i < argc; i++) {
        size_t bytes = (size_t)number_between(argv[i], sizeof(float), 4.0 * INT_MAX);
        wrong += measure_ways(&ranks, rank, bytes, seconds);
    }
    MPI_Finalize();
    return wrong > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
