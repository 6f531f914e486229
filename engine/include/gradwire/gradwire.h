/*
 * gradwire: messages, collectives and neighbour averaging between the ranks of a training job.
 *
 * Calls return 0 or a negative errno, and never exit or abort. After a failure gw_last_error()
 * has the cause, the rank concerned and the remedy. These failures can come from any call that
 * waits for another rank:
 *
 *   -ECONNRESET  a rank that the call needs has died or closed its communicator
 *   -ETIMEDOUT   live ranks did not answer within GW_OP_TIMEOUT
 *   -EPROTO      the ranks disagree, for example on a count or a type
 *   -EINTR       the calling thread watches an interrupt that is raised: see interrupt.h
 *   -EBADF       the handle was inherited through fork()
 *
 * Unless a function says otherwise, any number of threads may call it at once, and it uses its
 * arguments only until it returns. Once a call has returned, for any reason, nobody writes its
 * buffers or uses their later contents.
 */
#ifndef GRADWIRE_GRADWIRE_H
#define GRADWIRE_GRADWIRE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GW_API __attribute__((visibility("default")))

#define GW_ANY_PEER (-1)
#define GW_ANY_TAG 0xffffffffu
#define GW_NO_GROUP (-1)
/** As a timeout: wait for GW_OP_TIMEOUT seconds. Every negative value means the same. */
#define GW_DEFAULT_TIMEOUT (-1.0)

typedef struct gw_config gw_config;
typedef struct gw_comm gw_comm;
typedef struct gw_request gw_request;
typedef struct gw_gossip gw_gossip;

typedef enum gw_dtype {
    GW_F32 = 0,
    GW_F64 = 1,
    GW_BF16 = 2,
    GW_F16 = 3,
    GW_I32 = 4,
    GW_I64 = 5
} gw_dtype;

typedef enum gw_op {
    GW_SUM = 0,
    GW_MEAN = 1,
    GW_MIN = 2,
    GW_MAX = 3
} gw_op;

/** Describes one message. */
typedef struct gw_status {
    int peer;
    uint32_t tag;
    size_t bytes;
    uint64_t reserved[4];
} gw_status;

/** One end of an edge of a graph. */
typedef struct gw_neighbour {
    int rank;
    double weight;
} gw_neighbour;

/* ---- Configuration ---- */

/**
 * Make an empty configuration. Whatever it leaves unset comes from the environment, and then from
 * the defaults. The caller owns it, and uses it from one thread at a time.
 */
GW_API int gw_config_new(gw_config **config);

/** Free a configuration, at any time after gw_open() has returned. NULL is ignored. */
GW_API void gw_config_free(gw_config *config);

/**
 * Give a setting a value, both spelled as in the environment: ("GW_DRIVER", "verbs"). The strings
 * are copied. A NULL @p value unsets it.
 *
 * @retval -EINVAL There is no such setting, or the value does not suit it.
 */
GW_API int gw_config_set(gw_config *config, const char *name, const char *value);

/**
 * The host program's all-gather: put every rank's @p bytes bytes from @p mine into @p all, in rank
 * order, and return 0 or a negative errno. It runs inside gw_open(), on the calling thread.
 */
typedef int gw_allgather_fn(void *context, const void *mine, void *all, size_t bytes);

/**
 * Let the ranks meet through @p allgather instead of GW_RENDEZVOUS. @p context stays the caller's
 * and must live until gw_open() returns.
 */
GW_API int gw_config_set_allgather(gw_config *config, gw_allgather_fn *allgather, void *context);

/* ---- Communicator ---- */

/**
 * Join the job. Returns when every rank has, or fails after GW_CONNECT_TIMEOUT, naming those that
 * did not. With a NULL @p config, all settings come from the environment. Several ranks may live
 * in one process, each opened by a thread of its own.
 *
 * @retval -EACCES This rank's key or job id is not the job's.
 * @retval -ENODEV The driver that GW_DRIVER names cannot run here.
 */
GW_API int gw_open(const gw_config *config, gw_comm **comm);

/**
 * Deliver what was sent, within GW_PEER_TIMEOUT, and leave the job. It does not wait for the other
 * ranks to close. No other thread may be inside a call on @p comm. Whatever it returns, @p comm is
 * gone, and so are its unfinished requests, its borrowed messages and its gossip handles. Memory
 * from gw_alloc() stays valid. NULL is ignored. A rank that has groups leaves the job with the
 * last of its communicators.
 *
 * @retval -ETIMEDOUT A live rank may not have all that was sent. Dead ones are not waited for.
 * @retval -EINTR     The same, after an interrupt.
 */
GW_API int gw_close(gw_comm *comm);

/**
 * Make a communicator of the ranks that pass the same @p colour, numbered by @p key and then by
 * their rank in @p comm. This is a collective. With GW_NO_GROUP, @p *group is NULL.
 *
 * The caller owns the group until gw_close(), before or after closing @p comm. Its messages,
 * collectives and failures are its own: the death of a rank outside it does not matter to it. It
 * shares the pool, links, threads and counters of @p comm. Where an error names another rank, that
 * is its number in the whole job.
 *
 * A death, a timeout or an interrupt can fail the call on some members only. To the others, those
 * have closed the group.
 */
GW_API int gw_split(gw_comm *comm, int colour, int key, gw_comm **group);

/**
 * Make a communicator of the @p count ranks of @p comm at @p ranks, numbered in that order. Only
 * they call it, all with the same list and @p name, and it returns when all have. It is none of
 * @p comm's collectives, and works after those have failed. The caller owns the group as one from
 * gw_split().
 *
 * @p name tells apart the groups that a rank makes at once, from several threads. It is free again
 * when the call returns. Ranks that share several groups make them in the same order, or at once.
 *
 * @p timeout is this rank's GW_OP_TIMEOUT, in seconds, for this call, the group and all that is
 * made from the group. GW_DEFAULT_TIMEOUT is that of @p comm.
 *
 * After any failure it can be called again. A member that has given up counts as not having come,
 * so the others may wait on. At the last moment it can fail on some members only, as gw_split().
 *
 * @retval -EINVAL The list lacks this rank, repeats one or has an unknown one. Nothing was sent.
 * @retval -EPROTO The lists differ. If a member waits for one that does not list it, or the lowest
 *                 ranks of the job in them differ, that is -ETIMEDOUT instead.
 * @retval -EBUSY  Another thread is making a group of this name from @p comm.
 */
GW_API int gw_create_group(gw_comm *comm, const int *ranks, size_t count, const char *name,
                           double timeout, gw_comm **group);

/** The number in the whole job of @p rank of @p comm. */
GW_API int gw_job_rank(const gw_comm *comm, int rank);

/** This rank's number, from 0. */
GW_API int gw_rank(const gw_comm *comm);

/** The number of ranks in the communicator. */
GW_API int gw_size(const gw_comm *comm);

/** The calling thread's last failure. The library owns the text; the next failure replaces it. */
GW_API const char *gw_last_error(void);

/* ---- Pool ---- */

/**
 * Allocate memory that travels without a staging copy, aligned to 64 bytes and not cleared. The
 * caller owns it until gw_free(). Ranks on the same host can read it, and a forked child shares it.
 * It comes from the calling thread's NUMA node. Returns NULL on failure.
 */
GW_API void *gw_alloc(gw_comm *comm, size_t bytes);

/**
 * Give back memory from gw_alloc() that no unfinished call uses. This works after gw_close() too:
 * @p comm is never read, and may be NULL. A NULL @p memory is ignored.
 */
GW_API void gw_free(gw_comm *comm, void *memory);

/**
 * Let the verbs driver read and write a range of the program's own memory in place, as it does the
 * pool's. Other drivers gain nothing by it. The range must stay mapped and writable until
 * gw_deregister(), or until the last communicator is closed. A peer on verbs can write all of it.
 * Before Linux 5.12 it must be whole pages to be used in place, and forked children lack those.
 *
 * @retval -EEXIST It overlaps a registered range.
 * @retval -ENOSPC 1024 ranges are registered already.
 */
GW_API int gw_register(gw_comm *comm, void *memory, size_t bytes);

/** Take back the range that starts at @p memory, which no unfinished call may be using. */
GW_API int gw_deregister(gw_comm *comm, void *memory);

/* ---- Messages ----
 *
 * Messages from one rank to another are matched in the order they were sent, and receives in the
 * order they were started. A rank may send to itself.
 */

/**
 * Send a message, and return when @p data may be reused. Up to 1 KiB this does not wait for the
 * matching receive, while the peer's budget for unexpected messages has room.
 */
GW_API int gw_send(gw_comm *comm, int peer, uint32_t tag, const void *data, size_t bytes);

/**
 * Receive a message. @p peer may be GW_ANY_PEER, @p tag GW_ANY_TAG, and @p status NULL.
 *
 * A receive from any peer that has to wait reports each rank's death once, with that rank in
 * status->peer, and can then be repeated.
 *
 * @retval -EMSGSIZE The message exceeds @p capacity. It stays queued; @p status has its size.
 */
GW_API int gw_recv(gw_comm *comm, int peer, uint32_t tag, void *data, size_t capacity,
                   gw_status *status);

/**
 * Wait up to @p timeout seconds for a matching message, and describe it without receiving it. A
 * timeout of 0 only looks.
 *
 * @retval -ETIMEDOUT No such message has arrived.
 */
GW_API int gw_probe(gw_comm *comm, int peer, uint32_t tag, double timeout, gw_status *status);

/**
 * Receive a message of any length into the library's memory. @p *data is aligned to 64 bytes and
 * is the caller's to read until gw_release() or gw_close().
 */
GW_API int gw_recv_borrow(gw_comm *comm, int peer, uint32_t tag, const void **data,
                          gw_status *status);

/** Give back a message from gw_recv_borrow(), once, in any order and from any thread. */
GW_API int gw_release(gw_comm *comm, const void *data);

/**
 * Start a send or a receive. It advances whether or not the caller waits. The buffer belongs to
 * the library until gw_test(), gw_wait() or gw_cancel() has set @p *request to NULL. If the call
 * itself fails, nothing was started.
 */
GW_API int gw_isend(gw_comm *comm, int peer, uint32_t tag, const void *data, size_t bytes,
                    gw_request **request);
GW_API int gw_irecv(gw_comm *comm, int peer, uint32_t tag, void *data, size_t capacity,
                    gw_request **request);

/**
 * If the request has finished, free it, set @p *request to NULL and return its result. One thread
 * at a time may use a request. @p status may be NULL.
 *
 * @retval -EINPROGRESS It has not finished.
 */
GW_API int gw_test(gw_request **request, gw_status *status);

/**
 * As gw_test(), but wait up to @p timeout seconds.
 *
 * @retval -ETIMEDOUT It has not finished. It goes on, and can be waited for again.
 * @retval -EINTR     The same, after an interrupt.
 */
GW_API int gw_wait(gw_request **request, double timeout, gw_status *status);

/**
 * End a request, free it and set @p *request to NULL. Once a send and a receive have matched,
 * the transfer is finished instead and its result returned, so no message is lost or overtaken. For
 * a send that takes an answer from the peer's library, which gets GW_PEER_TIMEOUT to give it.
 *
 * @retval -ECANCELED Nothing was sent or received.
 */
GW_API int gw_cancel(gw_request **request, gw_status *status);

/* ---- Collectives ----
 *
 * Every rank calls these in the same order. Once one has failed for any reason but a bad argument,
 * later ones fail too. After a failure the output is undefined and a separate input is untouched.
 * A rank that had all it needed may succeed where others fail; its next collective then fails.
 */

/** Return when every rank has called it. */
GW_API int gw_barrier(gw_comm *comm);

/**
 * Combine @p count elements over all ranks, in rank order; every rank gets the same bits. @p in
 * may equal @p out, but may not overlap it otherwise. bf16 and f16 are summed in f32 and rounded
 * once. Integer sums wrap, and their mean is rounded towards zero. A NaN wins every operation.
 */
GW_API int gw_allreduce(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type,
                        gw_op op);

/** Copy @p count elements at @p data from @p root to every other rank. */
GW_API int gw_broadcast(gw_comm *comm, void *data, size_t count, gw_dtype type, int root);

/**
 * Put each rank's @p count elements into @p out, in rank order. @p in may be this rank's own part
 * of @p out, but may not overlap it otherwise.
 */
GW_API int gw_allgather(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type);

/** As gw_broadcast() and gw_allgather(), for data that has no gw_dtype. */
GW_API int gw_broadcast_bytes(gw_comm *comm, void *data, size_t bytes, int root);
GW_API int gw_allgather_bytes(gw_comm *comm, const void *in, void *out, size_t bytes);

/**
 * Combine over all ranks, as gw_allreduce() does, an @p in of @p count elements for each rank, and
 * give each rank its own @p count of the result. @p out may be this rank's own part of @p in, but
 * may not overlap it otherwise.
 */
GW_API int gw_reduce_scatter(gw_comm *comm, const void *in, void *out, size_t count, gw_dtype type,
                             gw_op op);

/* ---- Asking about the library ----
 *
 * Strings returned here belong to the library and last as long as the process.
 */

/** The library's version, such as "0.1.0". */
GW_API const char *gw_version(void);

/** The size of one element, or 0 for an unknown type. */
GW_API size_t gw_dtype_size(gw_dtype type);

/**
 * Read a counter of this rank, which only grows:
 *
 *   wire_bytes_sent, wire_bytes_received   frames to and from other ranks, after compression and
 *                                          with their headers; without the network's own headers
 *   frames_sent, frames_received           the number of those frames
 *   staged_bytes                           payload copied into a slot in order to be sent
 *   copied_bytes                           payload copied to the caller after it was received
 *   allocations                            times that traffic made the library allocate, map or
 *                                          register memory; it stands still after warm-up
 *
 * Any other name is read as gw_peer_counter() reads it, for all peers and lanes of the job.
 *
 * @retval -ENOENT There is no such counter.
 */
GW_API int gw_counter(const gw_comm *comm, const char *name, uint64_t *value);

/** The driver that carries traffic to @p peer, or NULL if there has been none yet. */
GW_API const char *gw_peer_driver(const gw_comm *comm, int peer);

/**
 * The device that carries one lane's traffic to @p peer: "memory", an RDMA port such as "mlx5_0:1",
 * a DPDK port, or an interface such as "eth0". NULL if there has been no traffic yet, or past the
 * last lane. This string lasts only until gw_close().
 */
GW_API const char *gw_peer_device(const gw_comm *comm, int peer, int lane);

/** The name of the driver at @p index, or NULL past the last. */
GW_API const char *gw_driver_name(size_t index);

/**
 * Say whether a driver can run here, without sending anything. @p detail receives what it would
 * use, or the remedy. @p config may be NULL.
 */
GW_API int gw_driver_check(const gw_config *config, const char *driver, char *detail,
                           size_t capacity);

/**
 * Say whether this process could join its job, as far as that shows before the ranks meet. Host
 * names are looked up once, and nothing else is sent. @p detail receives the rank, its address, the
 * rendezvous and where the key is; or the remedy. @p config may be NULL.
 */
GW_API int gw_job_check(const gw_config *config, char *detail, size_t capacity);

/** A spelling of the codec at @p index, such as "topk:0.01", or NULL past the last. */
GW_API const char *gw_codec_name(size_t index);

/** The instruction set of the kernels in use: "avx512", "avx2" or "portable". */
GW_API const char *gw_simd_name(void);

/** The name of the setting at @p index, or NULL past the last. */
GW_API const char *gw_setting_name(size_t index);

/** One line on what a setting does, or NULL if there is no such setting. */
GW_API const char *gw_setting_help(const char *name);

/**
 * The value that gw_open() would use for a setting ("" if it has none), or NULL if there is no
 * such setting. A key is shown as "(hidden)". The value lasts until @p config or the environment
 * changes, or the calling thread ends. @p origin receives "config", "environment", "default",
 * "members", or the launcher that gave the value: "torchrun", "mpirun", "pmi" or "srun". Both
 * pointers may be NULL. For "members", the file of GW_MEMBERS is read and its names are looked up.
 */
GW_API const char *gw_setting_value(const gw_config *config, const char *name, const char **origin);

#ifdef __cplusplus
}
#endif

#include <gradwire/coded.h>
#include <gradwire/gossip.h>
#include <gradwire/graph.h>
#include <gradwire/interrupt.h>
#include <gradwire/log.h>
#include <gradwire/members.h>
#include <gradwire/metrics.h>
#include <gradwire/parcels.h>
#include <gradwire/store.h>
#include <gradwire/stuck.h>

#endif
