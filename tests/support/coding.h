/* Coders, and tensors to try them on. */
#ifndef GW_TESTS_SUPPORT_CODING_H
#define GW_TESTS_SUPPORT_CODING_H

#include "tests/support/buffer.h"

/* Every codec of the library, then other parameters and combinations; NULL past the last. */
const char *codec_to_try(size_t index);
bool is_sparse(const char *codec);
bool is_lossless(const char *codec);

gw_coder *coder_of(struct rank *r, const char *codec);
gw_coder *coder_with_feedback(struct rank *r, const char *codec, size_t count, gw_dtype type);

/* One rank's values, from -1 to 1. Integers are that times 1000. */
struct buffer tensor_of(struct rank *r, int rank, size_t count, gw_dtype type, uint64_t seed);
/* The same floating-point values in another type. */
struct buffer tensor_as(struct rank *r, gw_dtype to, const struct buffer *tensor, gw_dtype from);

/* Replace a tensor by what this rank's first use of the codec makes of it. */
void pass_through(struct rank *r, const char *codec, struct buffer *tensor, gw_dtype type);

/* What gw_coder_save() writes. */
struct buffer saved_state(struct rank *r, const gw_coder *coder);
bool same_bytes(const struct buffer *a, const struct buffer *b);

#endif
