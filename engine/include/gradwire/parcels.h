/*
 * Structured messages, and streams of them. Part of <gradwire/gradwire.h>; docs/parcels.md explains
 * it.
 *
 * A parcel is a type, a round number and any number of named arrays. It goes from an outbox to the
 * inboxes with the same communicator and tag, whole or not at all, and after that outbox's earlier
 * ones. Opening a box is not a collective, and parcels wait for an inbox that is not open yet.
 *
 * One thread at a time may use a box. Timeouts are seconds or GW_DEFAULT_TIMEOUT, and 0 never
 * waits. With any other an interrupt ends the call with -EINTR, and nothing was sent or taken.
 * After gw_close(), calls on a box fail with -EBADF, and closing it only frees it.
 */
#ifndef GRADWIRE_PARCELS_H
#define GRADWIRE_PARCELS_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/** As the peer of gw_outbox_send(). */
#define GW_ALL_NEIGHBOURS (-2)
/** As the type of an array: text, masks, or whatever else has no gw_dtype. It takes no codec. */
#define GW_BYTES 64
#define GW_DIMENSIONS_MAX 8

typedef struct gw_outbox gw_outbox;
typedef struct gw_inbox gw_inbox;
struct gw_coder;

/** A dense array in row-major order. Zero what is not used. A received one can be sent on as is. */
typedef struct gw_array {
    const char *name;    /* need not be unique; NULL is "" */
    int type;            /* a gw_dtype, or GW_BYTES */
    unsigned dimensions; /* 0 for a single value */
    size_t shape[GW_DIMENSIONS_MAX];
    const void *data; /* when received: aligned to 64 bytes, or NULL if the array is coded */
    /** For sending: encode @p data with this. NULL, or the codec "none", sends it as it is. */
    struct gw_coder *coder;
    /** In place of @p data: the array as gw_coded_encode() writes it. See gw_array_read(). */
    const void *coded;
    size_t coded_bytes;
    size_t count; /* when received: the product of the shape. Sending ignores it */
    uint64_t reserved[2];
} gw_array;

typedef struct gw_parcel_contents {
    const char *type; /* any text; NULL is "" */
    uint64_t round;
    const gw_array *arrays;
    size_t array_count;
} gw_parcel;

/**
 * Start from GW_BOX_OPTIONS. A box's neighbours are the ranks that an inbox hears, or that
 * GW_ALL_NEIGHBOURS and end marks go to: all other ranks, unless @p peers or @p graph is given.
 */
typedef struct gw_box_options {
    size_t size;      /* sizeof(gw_box_options), so that later releases can add fields */
    const int *peers; /* copied; it may hold this rank itself */
    size_t peer_count;
    const char *graph; /* "ring", "file:PATH" or another fixed graph of docs/graphs.md */
    uint64_t seed;     /* of a random graph */
    /** Outbox: how many parcels may wait for each receiver, up to 4096. 0 is 8. */
    unsigned window;
    /** Inbox, not of a group: when all senders have gone, wait for one to rejoin. */
    int awaits_rejoin;
} gw_box_options;

// clang-format off
#define GW_BOX_OPTIONS {sizeof(gw_box_options), NULL, 0, NULL, 0, 0, 0}
// clang-format on

/* ---- Sending ---- */

/** The caller owns the outbox until gw_outbox_close(). @p options may be NULL. */
GW_API int gw_outbox_open(gw_comm *comm, uint32_t tag, const gw_box_options *options,
                          gw_outbox **outbox);

/**
 * Encode a parcel once, and queue it for @p peer, which is any rank or GW_ALL_NEIGHBOURS. It
 * travels while the caller is away, and its arrays and coders are the caller's again on return. The
 * call waits only while a receiver's window is full.
 *
 * After the first two failures the parcel was encoded, and is on its way to all live receivers.
 * After any other, nothing was sent and no coder has changed.
 *
 * @retval -ECONNRESET A receiver has died or closed.
 * @retval -EDOM       A lossy codec met a value that it cannot carry; see coded.h.
 * @retval -ETIMEDOUT  A receiver's window stayed full.
 */
GW_API int gw_outbox_send(gw_outbox *outbox, int peer, const gw_parcel *parcel, double timeout);

/** The same for a list of any ranks, without repeats. It may be empty. */
GW_API int gw_outbox_send_list(gw_outbox *outbox, const int *peers, size_t peer_count,
                               const gw_parcel *parcel, double timeout);

/**
 * Tell all neighbours that this rank has sent all of @p epoch and of those before it. The mark
 * queues and fails as a parcel does.
 */
GW_API int gw_outbox_end_epoch(gw_outbox *outbox, uint64_t epoch, double timeout);

/**
 * Wait until no parcel is left in the outbox. gw_close() then delivers them.
 *
 * @retval -ECONNRESET The outbox is empty, but since the last flush a receiver has gone while
 *                     parcels waited for it.
 * @retval -ETIMEDOUT  Some still wait, and go on doing so.
 */
GW_API int gw_outbox_flush(gw_outbox *outbox, double timeout);

/**
 * Flush, withdraw what is left after @p timeout, and free the outbox whatever the result. Call it
 * before gw_close(), which does not wait for receivers to take large parcels. After an interrupt
 * they get 0.25 s more. NULL is ignored.
 */
GW_API int gw_outbox_close(gw_outbox *outbox, double timeout);

/* ---- Receiving ---- */

typedef enum gw_event {
    GW_EVENT_PARCEL = 0,
    /** Every sender that has not gone has ended the epoch in `round`. */
    GW_EVENT_EPOCH_END = 1,
    /** The sender has died. Nothing more comes from that life; gw_member() has the reason. */
    GW_EVENT_DIED = 2,
    GW_EVENT_CLOSED = 3,  /**< The same for one that has closed its communicator */
    GW_EVENT_REJOINED = 4 /**< It follows one of those two, and precedes the new life's parcels */
} gw_event;

/** What an inbox yields. Its pointers, and its arrays', last until it is released or gw_close(). */
typedef struct gw_delivery {
    gw_event event;
    int sender;           /* GW_ANY_PEER at the end of an epoch */
    uint32_t incarnation; /* of the sender */
    const char *type;     /* "" unless it is a parcel */
    uint64_t round;
    size_t array_count;
    const void *message; /* the parcel as it travelled */
    size_t bytes;
    gw_comm *comm; /* that lent it, or NULL if there is nothing to release */
    uint64_t reserved[4];
} gw_delivery;

/**
 * Link to the senders, and from now on fetch one parcel ahead from each. Nothing else should
 * receive from them with this tag or GW_ANY_TAG. The caller owns the inbox until gw_inbox_close().
 * @p options may be NULL.
 */
GW_API int gw_inbox_open(gw_comm *comm, uint32_t tag, const gw_box_options *options,
                         gw_inbox **inbox);

/**
 * Take the next event of @p peer, or of GW_ANY_PEER. Senders that have one take turns. What a
 * sender sent after an end mark is held back until the epoch has ended for all, which only a call
 * for any peer reports. No failure harms the inbox, or leaves anything to release.
 *
 * @retval -ETIMEDOUT  Nothing came in time. A parcel that is under way goes on.
 * @retval -ECONNRESET That sender, or every sender, has gone, and this was reported before.
 * @retval -ENOMSG     That sender has ended the epoch.
 * @retval -EBADMSG    The message is no parcel, or is damaged. @p delivery has its sender, and its
 *                     bytes until the next call on the inbox, which goes on after it.
 */
GW_API int gw_inbox_next(gw_inbox *inbox, int peer, double timeout, gw_delivery *delivery);

/**
 * Free an inbox. Parcels that it had fetched ahead, and the marks of an epoch that has not ended,
 * are left for the next one. Deliveries stay valid. NULL is ignored.
 */
GW_API void gw_inbox_close(gw_inbox *inbox);

/* ---- Reading a delivery, from any thread ---- */

/** Describe the array at @p index, in the order sent. @retval -ENOENT Past the last. */
GW_API int gw_delivery_array(const gw_delivery *delivery, size_t index, gw_array *array);

/**
 * Describe the first array with this name, which must be of @p type.
 *
 * @retval -ENOENT There is none.
 * @retval -EPROTO It has another type. @p array describes it.
 */
GW_API int gw_delivery_find(const gw_delivery *delivery, const char *name, int type,
                            gw_array *array);

/**
 * Copy or decode an array into room for @p capacity elements of its type. Any coder decodes any
 * array, for one thread at a time; for a plain array it may be NULL.
 *
 * @retval -EMSGSIZE It has more elements.
 * @retval -EDOM     The sender's codec met a value that it cannot carry. Those shards are NaN.
 * @retval -EBADMSG  Its encoding is damaged. @p data may have changed.
 */
GW_API int gw_array_read(struct gw_coder *coder, const gw_array *array, void *data,
                         size_t capacity);

/**
 * Give back a delivery's memory, in any order but before gw_close(), and clear it. One that holds
 * no parcel, or is NULL, is ignored.
 */
GW_API void gw_delivery_release(gw_delivery *delivery);

#ifdef __cplusplus
}
#endif

#endif
