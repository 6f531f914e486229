/* Byte planes. Unzipping `size` vectors once for each halving of `size` leaves a plane in each. */
#ifndef GW_PROTO_CODEC_KERNELS_PLANES_H
#define GW_PROTO_CODEC_KERNELS_PLANES_H

#include "proto/codec/kernels/elements.h"

enum {
    PLANES_MAX = sizeof(double)
};

INLINE void split_planes_of(size_t size, const char *x, size_t count, uint8_t *planes)
{
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {
        vu8 v[PLANES_MAX], next[PLANES_MAX];
        fetch_ahead(GW_TYPE_F16, x, at * size / 2, VECTOR_BYTES * size / 2, count * size / 2);
        for (size_t p = 0; p < size; p++)
            v[p] = (vu8)load_bytes(x + at * size + p * VECTOR_BYTES, VECTOR_BYTES);
#pragma GCC unroll 3
        for (size_t left = size; left > 1; left /= 2) {
            for (size_t p = 0; p < size / 2; p++)
                unzip_bytes(v[2 * p], v[2 * p + 1], &next[p], &next[size / 2 + p]);
            for (size_t p = 0; p < size; p++)
                v[p] = next[p];
        }
        for (size_t p = 0; p < size; p++)
            store_bytes((char *)planes + p * count + at, (vu32)v[p], VECTOR_BYTES);
    }
    for (size_t byte = at * size; byte < count * size; byte++)
        planes[byte % size * count + byte / size] = (uint8_t)x[byte];
}

INLINE void join_planes_of(size_t size, const uint8_t *const *planes, size_t count, char *x)
{
    size_t at = 0;
    for (; at + VECTOR_BYTES <= count; at += VECTOR_BYTES) {
        vu8 v[PLANES_MAX], next[PLANES_MAX];
        for (size_t p = 0; p < size; p++)
            v[p] = (vu8)load_bytes((const char *)planes[p] + at, VECTOR_BYTES);
#pragma GCC unroll 3
        for (size_t left = size; left > 1; left /= 2) {
            for (size_t p = 0; p < size / 2; p++)
                zip_bytes(v[p], v[size / 2 + p], &next[2 * p], &next[2 * p + 1]);
            for (size_t p = 0; p < size; p++)
                v[p] = next[p];
        }
        for (size_t p = 0; p < size; p++)
            store_bytes(x + at * size + p * VECTOR_BYTES, (vu32)v[p], VECTOR_BYTES);
    }
    for (size_t byte = at * size; byte < count * size; byte++)
        x[byte] = (char)planes[byte % size][byte / size];
}

KERNEL void split_planes(size_t size, const void *x, size_t count, uint8_t *planes)
{
    if (size == 2)
        split_planes_of(2, x, count, planes);
    else if (size == 4)
        split_planes_of(4, x, count, planes);
    else
        split_planes_of(8, x, count, planes);
}

KERNEL void join_planes(size_t size, const uint8_t *const *planes, size_t count, void *x)
{
    if (size == 2)
        join_planes_of(2, planes, count, x);
    else if (size == 4)
        join_planes_of(4, planes, count, x);
    else
        join_planes_of(8, planes, count, x);
}

#endif
