/*
 * A key-value store: named tables of rows, sharded over server ranks. Part of
 * <gradwire/gradwire.h>; docs/store.md explains it.
 *
 * Servers answer in the background, whatever their program is doing. Each server carries out a
 * client's requests in the order in which they were started, so a pull sees the caller's earlier
 * pushes, finished or not.
 */
#ifndef GRADWIRE_STORE_H
#define GRADWIRE_STORE_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A rank's roles: either, or both. */
#define GW_STORE_SERVER 1u
#define GW_STORE_CLIENT 2u

#define GW_TABLE_NAME_MAX 127
/** A row of up to this many bytes is read and updated at once. A longer one is, in such parts. */
#define GW_STORE_WHOLE_ROW_BYTES 32768

typedef struct gw_store gw_store;
typedef struct gw_store_request gw_store_request;

/** Which server has a row. Servers are numbered from 0, in the order of their ranks. */
typedef enum gw_sharding {
    GW_SHARD_RANGE = 0, /* consecutive blocks of ceil(rows / servers) */
    GW_SHARD_HASH = 1,  /* scattered; the shards differ by one row at most */
    GW_SHARD_BOOK = 2   /* as the partition book says */
} gw_sharding;

typedef enum gw_table_init {
    GW_INIT_ZEROS = 0,
    GW_INIT_UNIFORM = 1, /* from `low` to `high`; the same values however the table is sharded */
    GW_INIT_VALUES = 2,  /* `values` has the whole table */
    GW_INIT_SHARD = 3    /* `values` has this server's rows, by rising id */
} gw_table_init;

/** What a push does to an element x, with the pushed value v. */
typedef enum gw_update {
    GW_UPDATE_OVERWRITE = 0, /* x = v */
    GW_UPDATE_ADD = 1,       /* x += v; integers wrap */
    GW_UPDATE_SGD = 2,       /* x -= rate * v */
    GW_UPDATE_ADAGRAD = 3,   /* s += v * v, then x -= rate * v / (sqrt(s) + epsilon) */
    GW_UPDATE_CALLBACK = 4   /* whatever the table's callback does */
} gw_update;

/**
 * Update @p row, of @p width elements, with the pushed @p values, and return 0. A negative errno
 * fails the push, of which other rows may have been applied. -ETIMEDOUT, -EINTR and -EINPROGRESS
 * become -EIO.
 *
 * It runs on the row's server, on any thread, and never twice at once. All of the rank's traffic
 * waits for it, so it must be brief, and must not call gradwire.
 */
typedef int gw_update_fn(void *context, int64_t id, void *row, const void *values, size_t width,
                         double rate);

/** Start from GW_TABLE_OPTIONS. Nothing that it points to, but `context`, is used later. */
typedef struct gw_table_options {
    size_t size; /* sizeof(gw_table_options), so that later releases can add fields */
    const char *name;
    uint64_t rows;
    size_t width; /* elements in a row */
    gw_dtype type;
    gw_sharding sharding;
    const int64_t *book; /* for GW_SHARD_BOOK: the number of each row's server */
    int adagrad;         /* keep Adagrad's sum for each element, in f32 (f64 for f64) */

    /* Only servers read the rest. */
    gw_table_init init;
    double low, high;
    uint64_t seed;
    const void *values;
    double epsilon; /* of Adagrad; 0 means 1e-10 */
    gw_update_fn *callback;
    void *context;      /* for the callback; it must live until gw_store_close() */
    size_t value_count; /* unless 0, the elements at `values`, which is then checked */
} gw_table_options;

#define GW_TABLE_OPTIONS                                                                           \
    {                                                                                              \
        sizeof(gw_table_options), 0, 0, 0, GW_F32, GW_SHARD_RANGE, 0, 0, GW_INIT_ZEROS, 0, 0, 0,   \
            0, 0, 0, 0, 0                                                                          \
    }

typedef struct gw_table_info {
    uint64_t rows;
    size_t width;
    gw_dtype type;
    int adagrad;
    uint64_t local_rows; /* how many of the rows this rank serves */
    uint64_t reserved[4];
} gw_table_info;

/** The rows that a request is about, and the shape of its buffer: count x width elements. */
typedef struct gw_rows {
    const char *table;
    const int64_t *ids; /* in any order, and with any duplicates */
    size_t count;
    size_t width;
    gw_dtype type;
} gw_rows;

/* ---- Stores and tables ---- */

/**
 * Make a store of all ranks of @p comm. This is a collective. The caller owns the store until
 * gw_store_close(), before or after closing @p comm: like a group, it keeps the rank in the job.
 *
 * @retval -EINVAL The roles are unknown, or no rank is a server, or none is a client.
 * @retval -EPROTO It failed on another rank.
 */
GW_API int gw_store_open(gw_comm *comm, unsigned roles, gw_store **store);

/**
 * Add a table, which lasts as long as the store. All of the store's ranks call this, in the same
 * order, and from one thread at a time. If it fails, the store stays usable.
 *
 * @retval -EEXIST The name is taken.
 * @retval -EPROTO Another rank passed something else, or failed.
 */
GW_API int gw_store_create(gw_store *store, const gw_table_options *options);

/** Describe a table. -ENOENT if there is none of that name. */
GW_API int gw_store_describe(gw_store *store, const char *table, gw_table_info *info);

/** Find the @p rank, of the communicator given to gw_store_open(), that serves a row. */
GW_API int gw_store_locate(gw_store *store, const char *table, int64_t id, int *rank);

/**
 * On a client, wait for its requests and tell the servers that it will make no more. On a server,
 * then wait until every client has done so or died. No other thread may be inside a call on @p
 * store.
 *
 * @retval -ETIMEDOUT  Its own requests took over @p timeout seconds, or no request has come for
 *                     one to two times as long. The rank goes on serving, and the call can be
 *                     repeated.
 * @retval -EINTR      The same, after an interrupt.
 * @retval -ECONNRESET A client has died, and all others are done.
 */
GW_API int gw_store_finish(gw_store *store, double timeout);

/**
 * Call gw_store_finish() with GW_DEFAULT_TIMEOUT, unless that has ended already, and return its
 * result, or else the error of a push that nobody has waited for. After an interrupt, a client's
 * requests get 0.25 s more, and so does its word to each server. Whatever the result, the store is
 * gone, with its tables and requests. NULL is ignored.
 */
GW_API int gw_store_close(gw_store *store);

/* ---- Requests ----
 *
 * These are for clients. One that is refused has changed nothing, and others go on:
 *
 *   -ENOENT  there is no such table
 *   -EINVAL  the width or the type is not the table's, or the table does not have that update
 *   -ERANGE  an id is not a row of the table
 *
 * With -ECONNRESET, which names a dead server, the rows of the other servers have been pulled or
 * pushed. A push that timed out, or was cancelled or interrupted, may be applied in part, even
 * later.
 */

/** Copy the rows to @p out, in the order of their ids. */
GW_API int gw_store_pull(gw_store *store, const gw_rows *rows, void *out);

/**
 * Update the rows with @p values, one after the other, and return when the servers have done so.
 * SGD, Adagrad and callbacks use @p rate.
 */
GW_API int gw_store_push(gw_store *store, const gw_rows *rows, const void *values, gw_update update,
                         double rate);

/**
 * Start a pull or a push. It advances whether or not the caller waits. @p rows and its ids are the
 * caller's again at once; the buffer belongs to the library until @p *request has been set to NULL.
 * If the call itself fails, nothing was started.
 */
GW_API int gw_store_ipull(gw_store *store, const gw_rows *rows, void *out,
                          gw_store_request **request);
GW_API int gw_store_ipush(gw_store *store, const gw_rows *rows, const void *values,
                          gw_update update, double rate, gw_store_request **request);

/** As gw_test(), gw_wait() and gw_cancel(). Cancelling never waits for a server. */
GW_API int gw_store_test(gw_store_request **request);
GW_API int gw_store_wait(gw_store_request **request, double timeout);
GW_API int gw_store_cancel(gw_store_request **request);

/**
 * Return when every client has called it, and all requests that they started before have finished.
 * It is a collective of the clients, and so fails from when one has died or closed the store.
 */
GW_API int gw_store_barrier(gw_store *store);

/* ---- Files ----
 *
 * One client saves or loads a whole table, with Adagrad's sums, and only that client needs the
 * file. Pushes of other clients meanwhile are seen in part: put the call between two barriers.
 */

/** Write a table to @p path. That then has the whole new file, or whatever it had before. */
GW_API int gw_store_save(gw_store *store, const char *table, const char *path);

/**
 * Overwrite a table from a file, however either was sharded. Sums that the file lacks become 0. The
 * file is checked first, so with these errors the table is unchanged:
 *
 * @retval -EBADMSG The file is damaged, or from a later release.
 * @retval -EINVAL  It has another shape or type.
 *
 * After any other, such as -ESTALE for a file that changed meanwhile, it may be loaded in part.
 */
GW_API int gw_store_load(gw_store *store, const char *table, const char *path);

/** Describe the table in a file, so that one can be made for it. Its rows are not checked. */
GW_API int gw_store_describe_file(const char *path, gw_table_info *info);

#ifdef __cplusplus
}
#endif

#endif
