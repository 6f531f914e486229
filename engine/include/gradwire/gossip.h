/*
 * Neighbour averaging. Part of <gradwire/gradwire.h>; docs/gossip.md explains it.
 *
 * One thread at a time may use a gossip handle. Rounds on different handles, collectives and
 * messages are independent of each other.
 */
#ifndef GRADWIRE_GOSSIP_H
#define GRADWIRE_GOSSIP_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/** One tensor of a list. */
typedef struct gw_tensor {
    size_t count;
    gw_dtype type;
    const char *codec; /* NULL for the options' codec */
} gw_tensor;

/** Start from GW_GOSSIP_OPTIONS. A field that is zero or NULL has its default. */
typedef struct gw_gossip_options {
    size_t size;       /* sizeof(gw_gossip_options), so that later releases can add fields */
    const char *name;  /* stands in errors, and must be the same on all ranks */
    const char *graph; /* "ring" by default */
    const char *codec; /* "none" by default */
    /**
     * How lossy codecs are used:
     *
     *   auto         choco for sparse codecs and those of under 4 bits, else plain. The default
     *   plain        send the values
     *   feedback     send the values, plus what rounding has left out so far
     *   choco        send differences against what the neighbours already have
     *   partial      send the values that have changed most since they were last sent
     *   partial-own  the same, counting only the caller's changes and not those of averaging
     */
    const char *method;
    double step;   /* of choco, up to 1. The default suits the codec */
    uint64_t seed; /* of random graphs and codecs; the same on all ranks */
    int push_sum;  /* reach the mean on any directed graph. Always on where a fixed one needs it */
    int rounds;    /* how many gw_gossip_start() may have in flight; 1 by default */
    /**
     * Seconds that a round waits for a neighbour before it averages with those who arrived: see
     * gw_gossip_late(). It waits for nobody beyond twice that. All ranks have one, or none. Not for
     * choco or push-sum.
     */
    double deadline;
} gw_gossip_options;

#define GW_GOSSIP_OPTIONS                                                                          \
    {                                                                                              \
        sizeof(gw_gossip_options), 0, 0, 0, 0, 0, 0, 0, 0, 0                                       \
    }

/**
 * Prepare to average @p count floating-point elements. This is a collective. The caller owns the
 * handle until gw_gossip_close() or gw_close().
 *
 * A rank that has rejoined the job calls it alone, and gets the survivors' handle of the same name,
 * or without a name that of the same call in their order. -ENOENT means that none has it open.
 *
 * @param graph "ring", "full", "file:PATH" or another of docs/graphs.md.
 * @param codec "none", "int8", "topk:0.01" or another of docs/codecs.md.
 * @retval -EINVAL A bad graph, codec or type, or a combination that cannot converge. A file that
 *                 cannot be read gives its own errno.
 * @retval -EPROTO Another rank passed something else, or failed. The communicator stays usable.
 */
GW_API int gw_gossip_open(gw_comm *comm, const char *graph, const char *codec, size_t count,
                          gw_dtype type, gw_gossip **gossip);

/** The same with options, which may be NULL, for one or more tensors that share each round. */
GW_API int gw_gossip_open_list(gw_comm *comm, const gw_gossip_options *options,
                               const gw_tensor *tensors, size_t tensor_count, gw_gossip **gossip);

/** The name of the method at @p index, or NULL past the last. The library owns it. */
GW_API const char *gw_gossip_method_name(size_t index);

/**
 * Run one round on @p x, in place. A round that lost a neighbour gives that neighbour's weight to
 * this rank and returns 0: see gw_gossip_lost(). The next rounds repair the graph.
 *
 * @retval -ECONNRESET The job has declared this rank dead.
 * @retval -EDOM  A lossy codec met a NaN, an infinity or a value beyond its range, here or at a
 *                neighbour. That rank's shard was left out, the round finished, and more may
 * follow.
 * @retval -EBUSY Rounds are in flight.
 * @retval -EINTR The handle has ended, and later rounds give -ECANCELED.
 */
GW_API int gw_gossip_average(gw_gossip *gossip, void *x);

/** The same for a list, with one pointer for each tensor. Tensors may not overlap. */
GW_API int gw_gossip_average_list(gw_gossip *gossip, void *const *tensors);

/**
 * Copy the tensors and start a round on the copy. It runs in the background, after any that are in
 * flight, and the caller may change the tensors at once. If the call fails, nothing was started.
 *
 * @retval -EBUSY As many rounds are in flight as the options allow.
 */
GW_API int gw_gossip_start(gw_gossip *gossip, void *const *tensors);

/**
 * Wait for the oldest round in flight, and add to the tensors what it changed; the caller's changes
 * since its start are kept. Returns as gw_gossip_average() does. After an error other than -EDOM
 * the tensors are untouched.
 *
 * @retval -ENOENT No round is in flight.
 * @retval -EINTR  The round stays in flight, and can be waited for again.
 */
GW_API int gw_gossip_finish(gw_gossip *gossip, void *const *tensors);

/** 1 if the oldest round in flight can be finished without waiting, 0 if not, or -ENOENT. */
GW_API int gw_gossip_ready(gw_gossip *gossip);

/**
 * On the graph "given", say whom this rank hears and tells from the next round that it starts. A
 * rank must be among the targets of each of its sources. The arrays are copied.
 *
 * The rank mixes its sources by their weights, and keeps the rest; the targets' weights are not
 * read. With push-sum it is the other way round: each target gets its weight's share of the mass.
 *
 * @retval -EINVAL A rank is unknown, repeated or this one, or the weights are negative or exceed 1.
 */
GW_API int gw_gossip_set_neighbours(gw_gossip *gossip, const gw_neighbour *sources,
                                    size_t source_count, const gw_neighbour *targets,
                                    size_t target_count);

/**
 * Return the number of ranks that this one hears in the next round that it starts, and write the
 * first @p capacity of them, ascending, with their weights. Either array may be NULL. While a
 * repair is under way, that round may yet get others.
 */
GW_API int gw_gossip_neighbours(const gw_gossip *gossip, int *ranks, double *weights,
                                size_t capacity);

/**
 * Return the number of neighbours that had died or closed before delivering all of the last
 * finished round, and write the first @p capacity of them. @p ranks may be NULL. Each is named in
 * one round only, unless the graph is drawn for each round or given.
 */
GW_API int gw_gossip_lost(const gw_gossip *gossip, int *ranks, size_t capacity);

/** The same for live neighbours whose shards the deadline left out, wholly or in part. */
GW_API int gw_gossip_late(const gw_gossip *gossip, int *ranks, size_t capacity);

/**
 * The number of the next round that this rank starts, from 0. With a deadline, a rank skips the
 * rounds that a neighbour has finished without it: to end together, loop on this number.
 */
GW_API uint64_t gw_gossip_round(const gw_gossip *gossip);

/**
 * On a rank that has rejoined, overwrite the tensors with a neighbour's, when that starts its next
 * round, and adopt its gw_gossip_round(). The first round does this if the caller has not. On other
 * ranks, and the second time, it does nothing. After a failure the tensors are undefined.
 *
 * @retval -ECONNRESET All ranks that had the model have died, or closed the handle.
 */
GW_API int gw_gossip_fetch(gw_gossip *gossip, void *const *tensors);

/**
 * Before its first round, let a rank that has rejoined start at a later one. The others go on
 * without it until then. A program with several handles fetches for all, and then brings all to
 * the same step. If it has not fetched, it will not: it has the model and the round from elsewhere.
 */
GW_API int gw_gossip_skip_to(gw_gossip *gossip, uint64_t round);

/**
 * This rank's push-sum mass after the last finished round; 1 without push-sum. Lossless rounds keep
 * the sum over ranks of mass times value, so divide an update between rounds by it to make it
 * count once.
 */
GW_API double gw_gossip_mass(const gw_gossip *gossip);

/** The step that choco uses for the tensor at @p index, or 0 if that has another method. */
GW_API double gw_gossip_step(const gw_gossip *gossip, size_t index);

/** The size of this rank's saved state, which does not change while the handle is open. */
GW_API size_t gw_gossip_state_bytes(const gw_gossip *gossip);

/**
 * Write all that the handle remembers: the number of the round, the mass, estimates and residuals.
 * The tensors and the neighbours of a "given" graph are not part of it. It sends nothing.
 *
 * @retval -EMSGSIZE @p capacity is below gw_gossip_state_bytes().
 * @retval -EBUSY    Rounds are in flight.
 */
GW_API int gw_gossip_save(const gw_gossip *gossip, void *state, size_t capacity);

/**
 * Go on from a saved state. This is a collective: every rank passes what it saved itself, after the
 * same round, from a handle that was opened alike. On any failure no rank's handle has changed.
 *
 * @retval -EBADMSG The state is damaged, or from a later release.
 * @retval -EINVAL  It belongs to another rank, graph, codec or size.
 * @retval -EPROTO  Another rank failed, or has the state of another round.
 */
GW_API int gw_gossip_restore(gw_gossip *gossip, const void *state, size_t bytes);

/** Free the handle, and give up its rounds in flight. It does not wait for other ranks. NULL is
 * ignored. */
GW_API void gw_gossip_close(gw_gossip *gossip);

#ifdef __cplusplus
}
#endif

#endif
