/* Times each way of an operation at each size, and prints JSON Lines. */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/method/measure.h"
#include "bench/peers/mpi/peer.h"

#define USAGE                                                                                      \
    "usage: mpi-peer average|allreduce|latency|barrier|memcpy SECONDS BYTES[:WAY]..., with "       \
    "SECONDS from 1e-6 to 1e6, BYTES up to 4 * (2^31 - 1), and for the first two ranks or more"

enum {
    /* Smaller chunks than a thousandth or so of a vector only take long. */
    CHUNKS_MAX = 2048
};

struct trial {
    struct peer peer;
    const struct operation *operation;
    struct bench_ranks ranks;
    struct bench_limits limits;
    uint64_t wrong;
};

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "mpi-peer: %s\n", why);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    exit(EXIT_FAILURE);
}

static void prepare(void *context, unsigned slot, uint64_t round)
{
    const struct peer *peer = &((struct trial *)context)->peer;
    pattern_fill(peer_vector(peer, &peer->slots, slot), peer->rank, round);
}

static int run(void *context, unsigned first_slot, unsigned count)
{
    const struct peer *peer = &((struct trial *)context)->peer;
    for (unsigned slot = first_slot; slot < first_slot + count; slot++)
        peer->way->run(peer, slot);
    return 0;
}

static int check(void *context, unsigned slot, uint64_t round, uint64_t *wrong)
{
    const struct trial *trial = context;
    if (trial->operation->check)
        *wrong += trial->operation->check(&trial->peer, slot, round);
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

static void measure_way(struct trial *trial, size_t bytes)
{
    struct bench_work work = {
        .context = trial,
        .slots = bench_slots_for(bytes),
        .time_each = trial->operation->is_ping_pong,
        .untimed = trial->operation->is_ping_pong && trial->peer.rank > 0,
        .prepare = prepare,
        .run = run,
        .check = check,
        .synchronize = synchronize,
    };
    struct bench_result result;
    if (bench_measure(&trial->ranks, &work, &trial->limits, &result))
        give_up("out of memory");
    trial->wrong += result.wrong;
    if (trial->peer.rank > 0)
        return;
    json_t *row = json_pack("{ss ss sI sI sI}", "operation", trial->operation->name, "way",
                            trial->peer.way->name, "bytes", (json_int_t)bytes, "iterations",
                            (json_int_t)result.iterations, "wrong", (json_int_t)result.wrong);
    bench_put_times(row, &result.time, work.time_each ? 0.5 : 1);
    json_dumpf(row, stdout, JSON_COMPACT | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(row);
}

static bool suits(const struct way *way, const struct peer *peer, size_t bytes)
{
    if (way->ranks_max && peer->size > way->ranks_max)
        return false;
    return !way->chunk_bytes ||
           (way->chunk_bytes < bytes && bytes / way->chunk_bytes <= CHUNKS_MAX);
}

/* `request` is a size, and after a colon the name of the only way to time. */
static void measure_size(struct trial *trial, const char *request)
{
    char *rest;
    size_t bytes = strtoull(request, &rest, 10) / sizeof(float) * sizeof(float);
    if (rest == request || (*rest && *rest != ':') || bytes / sizeof(float) > INT_MAX)
        give_up(USAGE);
    struct peer *peer = &trial->peer;
    size_t stride = bench_stride(bytes), slots = bench_slots_for(bytes);
    peer->count = bytes / sizeof(float);
    peer->slots = (struct bench_slots){bench_heap_alloc(stride * slots), stride};
    peer->spare = (struct bench_slots){bench_heap_alloc(stride * (slots + 1)), stride};
    if (!peer->slots.memory || !peer->spare.memory)
        give_up("out of memory");
    for (peer->way = trial->operation->ways; peer->way->name; peer->way++)
        if (suits(peer->way, peer, bytes) && (!*rest || strcmp(rest + 1, peer->way->name) == 0))
            measure_way(trial, bytes);
    free(peer->spare.memory);
    free(peer->slots.memory);
}

static const struct operation *operation_named(const char *name)
{
    static const struct operation *const operations[] = {
        &peer_average, &peer_allreduce, &peer_latency, &peer_barrier, &peer_memcpy};
    for (size_t i = 0; i < sizeof operations / sizeof operations[0]; i++)
        if (strcmp(operations[i]->name, name) == 0)
            return operations[i];
    give_up(USAGE);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (argc < 4)
        give_up(USAGE);
    char *rest;
    struct trial trial = {
        .operation = operation_named(argv[1]),
        .ranks = {.combine = combine},
        .limits = {BENCH_AUTOMATIC, BENCH_AUTOMATIC, strtod(argv[2], &rest)},
    };
    MPI_Comm_rank(MPI_COMM_WORLD, &trial.peer.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &trial.peer.size);
    if (*rest || !(trial.limits.seconds >= 1e-6 && trial.limits.seconds <= 1e6) ||
        trial.peer.size < trial.operation->ranks_min)
        give_up(USAGE);
    for (int i = 3; i < argc; i++)
        measure_size(&trial, argv[i]);
    MPI_Finalize();
    return trial.wrong > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
