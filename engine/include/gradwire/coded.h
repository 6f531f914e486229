/*
 * Compressed messages, broadcasts and allreduces. Part of <gradwire/gradwire.h>; docs/coded.md
 * explains it.
 *
 * One thread at a time may use a coder. A call that fails, for any reason, leaves it as it was.
 *
 * A lossy codec cannot carry a NaN, an infinity or a value beyond its range. The call then runs to
 * its end, the shard with that value is NaN in every output, and every rank that takes part gets
 * -EDOM, naming the rank that had it. Later calls work.
 */
#ifndef GRADWIRE_CODED_H
#define GRADWIRE_CODED_H

#include <gradwire/gradwire.h>

#ifdef __cplusplus
extern "C" {
#endif

/** A codec with its working memory, its random stream and, if asked for, error feedback. */
typedef struct gw_coder gw_coder;

/** Start from GW_CODER_OPTIONS. Ranks need not agree on these. */
typedef struct gw_coder_options {
    size_t size;   /* sizeof(gw_coder_options), so that later releases can add fields */
    uint64_t seed; /* of random codecs, whose streams also differ by rank and by call */
    /**
     * Unless 0, keep what the codec leaves out of a tensor of this count and type, and add it to
     * the next. The coder then encodes only such tensors. This suits gradients and other updates
     * that are summed over time.
     */
    size_t feedback_count;
    gw_dtype feedback_type;
} gw_coder_options;

// clang-format off
#define GW_CODER_OPTIONS {sizeof(gw_coder_options), 0, 0, GW_F32}
// clang-format on

/** Describes one coded message. What is not known is zero. */
typedef struct gw_coded_status {
    gw_status message; /* as it travelled; gw_coded_decode() sets its bytes only */
    size_t count;
    gw_dtype type;
    char codec[64];
    uint64_t reserved[4];
} gw_coded_status;

/**
 * Make a coder for traffic on @p comm. It sends nothing. The caller owns it until gw_coder_close().
 *
 * @param codec   "int8", "topk:0.01" or another of docs/codecs.md. NULL is "none". Lossy codecs
 *                take the floating-point types, and lossless ones all.
 * @param options May be NULL.
 * @retval -EINVAL A bad codec or option.
 */
GW_API int gw_coder_open(gw_comm *comm, const char *codec, const gw_coder_options *options,
                         gw_coder **coder);

/** Free a coder. This is the only call on it that works after gw_close(). NULL is ignored. */
GW_API void gw_coder_close(gw_coder *coder);

/* ---- Collectives ----
 *
 * These take their place in the order of the communicator's collectives and fail as those do, but
 * for -EDOM. Ranks that differ in the codec or its parameters get -EPROTO. With the codec "none"
 * they are gw_allreduce() and gw_broadcast().
 */

/**
 * As gw_allreduce(); every rank gets the same bits. A lossless codec gives those of gw_allreduce().
 * A dense lossy one rounds the inputs and the result. A sparse one gives the sum or mean of all
 * that any rank picked.
 *
 * @retval -EINVAL A lossy codec with GW_MIN or GW_MAX.
 */
GW_API int gw_coded_allreduce(gw_coder *coder, const void *in, void *out, size_t count,
                              gw_dtype type, gw_op op);

/** As gw_broadcast(). Every rank ends with the decoded values, and so does @p root. */
GW_API int gw_coded_broadcast(gw_coder *coder, void *data, size_t count, gw_dtype type, int root);

/* ---- Messages ----
 *
 * A coded message is an ordinary message that names its codec, type and count. Any coder decodes
 * any such message, and is not changed by that.
 */

/** Encode @p count elements into the pool, and gw_send() them. After -EDOM too they were sent. */
GW_API int gw_coded_send(gw_coder *coder, int peer, uint32_t tag, const void *data, size_t count,
                         gw_dtype type);

/**
 * As gw_recv(), into room for @p capacity elements. @p status may be NULL. After these three
 * failures the message stays queued, and @p status says what is known of it:
 *
 * @retval -EMSGSIZE It has more than @p capacity elements.
 * @retval -EPROTO   Its elements are of another type.
 * @retval -EBADMSG  It is not a coded message, or is damaged. Then @p data may have changed.
 */
GW_API int gw_coded_recv(gw_coder *coder, int peer, uint32_t tag, void *data, size_t capacity,
                         gw_dtype type, gw_coded_status *status);

/** The most bytes that gw_coded_encode() can need, or 0 if the arguments are bad. */
GW_API size_t gw_coded_bound(const gw_coder *coder, size_t count, gw_dtype type);

/**
 * Write what gw_coded_send() would send, for gw_isend() or for several peers, and set @p *bytes to
 * its length. Memory from gw_alloc() travels without another copy. After -EDOM too the message is
 * whole.
 *
 * @retval -EMSGSIZE It takes more than @p capacity bytes; @p *bytes says how many.
 */
GW_API int gw_coded_encode(gw_coder *coder, const void *data, size_t count, gw_dtype type,
                           void *message, size_t capacity, size_t *bytes);

/** Decode a message from gw_irecv() or gw_recv_borrow(). Returns as gw_coded_recv() does. */
GW_API int gw_coded_decode(gw_coder *coder, const void *message, size_t bytes, void *data,
                           size_t capacity, gw_dtype type, gw_coded_status *status);

/* ---- State ---- */

/** Forget what error feedback has kept, as when the scale of the gradients changes. */
GW_API int gw_coder_reset(gw_coder *coder);

/**
 * Copy what error feedback has kept, as f32 or, for f64, as that, and set @p *bytes to its length.
 * That is 0 without feedback or with a lossless codec. With a NULL @p kept, only set @p *bytes.
 *
 * @retval -EMSGSIZE It takes more than @p capacity bytes.
 */
GW_API int gw_coder_kept(const gw_coder *coder, void *kept, size_t capacity, size_t *bytes);

/** The size of the saved state, which does not change while the coder is open. */
GW_API size_t gw_coder_state_bytes(const gw_coder *coder);

/**
 * Write all that the coder remembers: its place in the random stream, and what feedback has kept.
 *
 * @retval -EMSGSIZE @p capacity is below gw_coder_state_bytes().
 */
GW_API int gw_coder_save(const gw_coder *coder, void *state, size_t capacity);

/**
 * Go on from what this rank saved from a coder that was opened alike. It sends nothing.
 *
 * @retval -EBADMSG The state is damaged, or from a later release.
 * @retval -EINVAL  It belongs to another rank, number of ranks, codec or options.
 */
GW_API int gw_coder_restore(gw_coder *coder, const void *state, size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
