/*
 * The vector types of the shared kernel body, and the primitives that it needs. The file of an
 * instruction set defines VECTOR_BYTES and TARGET, includes this, defines the primitives, and
 * includes body.h.
 */
#ifndef GW_PROTO_CODEC_KERNELS_VECTOR_H
#define GW_PROTO_CODEC_KERNELS_VECTOR_H

#include <string.h>

#include "proto/codec/kernels.h"

/* Inlining with constant arguments is what specialises a loop for its type and codec. */
#ifdef __OPTIMIZE__
#define INLINE static inline __attribute__((always_inline)) TARGET
#else
#define INLINE static inline TARGET
#endif
#define KERNEL static __attribute__((noinline)) TARGET

typedef float vf32 __attribute__((vector_size(VECTOR_BYTES)));
typedef double vf64 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint8_t vu8 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu32 __attribute__((vector_size(VECTOR_BYTES)));
typedef uint64_t vu64 __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi32 __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t vi64 __attribute__((vector_size(VECTOR_BYTES)));

enum {
    LANES_32 = VECTOR_BYTES / 4,
    LANES_64 = VECTOR_BYTES / 8,
    UNROLL = 4, /* vectors in one step of a main loop */
};

/* Touch exactly `bytes` bytes, from 0 to a whole vector. A load fills the rest with zeros. */
INLINE vu32 load_bytes(const char *from, size_t bytes);
INLINE void store_bytes(char *to, vu32 v, size_t bytes);

/* Narrow values lie packed at the start of a vector. Narrowing rounds to nearest, ties to even. */
INLINE vu32 widen_high_halves(vu32 packed); /* each 16 bits into the top of a lane */
INLINE vu32 narrow_high_halves(vu32 v);     /* the reverse, which truncates */
INLINE vf32 widen_f16(vu32 packed);
INLINE vu32 narrow_f16(vf32 v);
INLINE vf32 widen_i4(vu32 packed);
INLINE vf32 widen_i8(vu32 packed);
INLINE vu32 narrow_i8(const vf32 v[4]); /* of values that round to within 127 of zero */
INLINE vf64 widen_f32(vf32 packed);
INLINE vf32 narrow_f64(vf64 first, vf64 second);

/* a < b ? a : b and a > b ? a : b, so a NaN or a pair of zeros gives b. */
INLINE vf32 lesser_32(vf32 a, vf32 b);
INLINE vf64 lesser_64(vf64 a, vf64 b);
INLINE vf32 greater_32(vf32 a, vf32 b);
INLINE vf64 greater_64(vf64 a, vf64 b);

/* The greater of two, and the greatest of all lanes, of values below 2^31. */
INLINE vu32 greater_bits(vu32 a, vu32 b);
INLINE uint32_t greatest_bits(vu32 v);

INLINE bool any_bit(vu32 v);

/* Bit i is the top bit of lane i. */
INLINE uint64_t top_bits_32(vu32 v);
INLINE uint64_t top_bits_64(vu64 v);

/* The bytes of two vectors into the even and the odd ones, and back. */
INLINE void unzip_bytes(vu8 first, vu8 second, vu8 *even, vu8 *odd);
INLINE void zip_bytes(vu8 even, vu8 odd, vu8 *first, vu8 *second);

/* Each lane of `mask` is all ones, for `yes`, or all zeros. */
INLINE vu32 blend(vu32 mask, vu32 yes, vu32 no)
{
    return (mask & yes) | (~mask & no);
}

#endif
