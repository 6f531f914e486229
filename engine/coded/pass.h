/*
 * One call's pass over a tensor, shard by shard, with the arithmetic of error feedback. Threads
 * with workspaces of their own may work on different shards at once.
 */
#ifndef GW_ENGINE_CODED_PASS_H
#define GW_ENGINE_CODED_PASS_H

#include "engine/coded/coder.h"
#include "engine/collective/part.h"

/* In place of the rank that had a value which cannot be encoded. */
enum {
    GW_CULPRIT_SUM = -1
};

struct gw_pass {
    gw_coder *coder;
    enum gw_type type;
    const uint8_t *in;
    const uint8_t *values; /* what is encoded: `in`, or that with what feedback has kept */
    bool feedback;
    bool loaded; /* all of `values` is there already */
    struct gw_choice choice;
};

/* Elements in a full shard. Its sums fit in a frame too, and so does the codec's name before it. */
size_t gw_coded_shard_elements(const struct gw_codec *codec, enum gw_type type);

/* `in` is NULL on a rank that only decodes. */
struct gw_pass gw_pass_begin(gw_coder *coder, const void *in, size_t count, gw_dtype type);
/* Advance the coder unless there is an error, which is returned. */
int gw_pass_end(const struct gw_pass *pass, int error);

struct gw_coding gw_pass_coding(const struct gw_pass *pass, const struct gw_workspace *space,
                                struct gw_range range);

/* Encode a range of the input, with what feedback has kept. Returns as gw_encode() does. */
ptrdiff_t gw_pass_encode(const struct gw_pass *pass, const struct gw_workspace *space,
                         struct gw_range range, void *shard);

/* After that, keep what was left out: by the shard that goes into sums, or by its decoded values.
 */
void gw_pass_keep_unsummed(const struct gw_pass *pass, const struct gw_workspace *space,
                           struct gw_range range, const void *shard, size_t bytes);
void gw_pass_keep_undelivered(const struct gw_pass *pass, struct gw_range range,
                              const void *decoded);

/* In place of encoding, for a shard's owner: add the range as it is to the sums. */
void gw_pass_add_own(const struct gw_pass *pass, struct gw_range range, double weight, void *sums);
/*
 * After that, keep `factor` times what `decoded` lacks of space->sums, which are used up. False if
 * that is not finite.
 */
bool gw_pass_keep_rest_of_sums(const struct gw_pass *pass, const struct gw_workspace *space,
                               struct gw_range range, const void *decoded, double factor);

void gw_fill_with_nan(enum gw_type type, void *elements, size_t count);
/* The culprit is a rank of the job, or GW_CULPRIT_SUM. */
void gw_explain_poison(const struct gw_codec *codec, struct gw_range range, int culprit,
                       char why[GW_REASON_MAX]);

#endif
