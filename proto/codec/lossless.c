/*
 * zstd and lz4. Signs and exponents repeat and fractions do not, so each byte of the elements is
 * compressed as a plane of its own, and what does not shrink travels as it is.
 */
#define ZSTD_STATIC_LINKING_ONLY /* only contexts in our own memory are sure never to allocate */
#include <lz4.h>
#include <stdlib.h>
#include <zstd.h>

#include "proto/codec/parts.h"

enum {
    ZSTD_LEVEL = 1,
    LZ4_ACCELERATION = 8, /* at 1 it is no faster on exponents than zstd, which does far better */
    LENGTH_BYTES = sizeof(uint16_t),
};

/* The contexts are set up on first use, so that their pages cost nothing until then. */
struct gw_compressors {
    ZSTD_CCtx *zstd_writer;
    ZSTD_DCtx *zstd_reader;
    size_t writer_bytes, reader_bytes;
    LZ4_stream_t lz4_writer;
    uint64_t zstd_memory[];
};

static size_t whole_words(size_t bytes)
{
    return (bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
}

struct gw_compressors *gw_compressors_new(void)
{
    const size_t writer_bytes = whole_words(ZSTD_estimateCCtxSize(ZSTD_LEVEL));
    const size_t reader_bytes = whole_words(ZSTD_estimateDCtxSize());
    struct gw_compressors *compressors = malloc(sizeof *compressors + writer_bytes + reader_bytes);
    if (compressors) {
        compressors->zstd_writer = NULL;
        compressors->zstd_reader = NULL;
        compressors->writer_bytes = writer_bytes;
        compressors->reader_bytes = reader_bytes;
    }
    return compressors;
}

static ZSTD_CCtx *zstd_writer(struct gw_compressors *compressors)
{
    if (compressors->zstd_writer)
        return compressors->zstd_writer;
    ZSTD_CCtx *writer = ZSTD_initStaticCCtx(compressors->zstd_memory, compressors->writer_bytes);
    if (!writer)
        return NULL;
    /* Short matches among exponents are chance, and cost more time and bytes than they save. */
    ZSTD_CCtx_setParameter(writer, ZSTD_c_compressionLevel, ZSTD_LEVEL);
    ZSTD_CCtx_setParameter(writer, ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(writer, ZSTD_c_hashLog, 6);
    ZSTD_CCtx_setParameter(writer, ZSTD_c_contentSizeFlag, 0);
    compressors->zstd_writer = writer;
    return writer;
}

static ZSTD_DCtx *zstd_reader(struct gw_compressors *compressors)
{
    if (!compressors->zstd_reader)
        compressors->zstd_reader =
            ZSTD_initStaticDCtx((char *)compressors->zstd_memory + compressors->writer_bytes,
                                compressors->reader_bytes);
    return compressors->zstd_reader;
}

/* 0 if the plane does not fit into `room` bytes. */
static size_t shrink(const struct gw_coding *coding, const uint8_t *plane, uint8_t *out,
                     size_t room)
{
    struct gw_compressors *compressors = coding->work->compressors;
    if (coding->codec->id == GW_CODEC_LZ4)
        return (size_t)LZ4_compress_fast_extState(&compressors->lz4_writer, (const char *)plane,
                                                  (char *)out, (int)coding->count, (int)room,
                                                  LZ4_ACCELERATION);
    ZSTD_CCtx *writer = zstd_writer(compressors);
    size_t bytes = writer ? ZSTD_compress2(writer, out, room, plane, coding->count) : 0;
    return ZSTD_isError(bytes) ? 0 : bytes;
}

static bool expand(const struct gw_coding *coding, const uint8_t *in, size_t bytes, uint8_t *plane)
{
    if (coding->codec->id == GW_CODEC_LZ4)
        return LZ4_decompress_safe((const char *)in, (char *)plane, (int)bytes,
                                   (int)coding->count) == (int)coding->count;
    ZSTD_DCtx *reader = zstd_reader(coding->work->compressors);
    return reader && ZSTD_decompressDCtx(reader, plane, coding->count, in, bytes) == coding->count;
}

/* 0 unless the planes come to fewer bytes than the elements. */
static size_t write_planes(const struct gw_coding *coding, uint8_t *out)
{
    const size_t size = gw_type_size(coding->type), count = coding->count;
    size_t used = size * LENGTH_BYTES;
    for (size_t p = 0; p < size; p++) {
        if (used >= size * count)
            return 0;
        const uint8_t *plane = coding->work->planes + p * count;
        const size_t room = size * count - 1 - used;
        uint16_t length =
            (uint16_t)shrink(coding, plane, out + used, room < count ? room : count - 1);
        if (length == 0) {
            if (room < count)
                return 0;
            length = (uint16_t)count;
            memcpy(out + used, plane, count);
        }
        memcpy(out + p * LENGTH_BYTES, &length, LENGTH_BYTES);
        used += length;
    }
    return used;
}

size_t gw_compress(const struct gw_coding *coding, const void *x, uint8_t *out)
{
    const size_t size = gw_type_size(coding->type);
    gw_kernels()->split_planes(size, x, coding->count, coding->work->planes);
    const size_t bytes = write_planes(coding, out);
    if (bytes > 0)
        return bytes;
    memcpy(out, x, size * coding->count);
    return size * coding->count;
}

bool gw_decompress(const struct gw_coding *coding, const uint8_t *shard, size_t bytes, void *x)
{
    const size_t size = gw_type_size(coding->type), count = coding->count;
    if (bytes == size * count) {
        memmove(x, shard, bytes);
        return true;
    }
    const uint8_t *planes[sizeof(double)];
    size_t used = size * LENGTH_BYTES;
    if (bytes < used || bytes > size * count)
        return false;
    for (size_t p = 0; p < size; p++) {
        uint8_t *expanded = coding->work->planes + p * count;
        uint16_t length;
        memcpy(&length, shard + p * LENGTH_BYTES, LENGTH_BYTES);
        if (length > count || length > bytes - used)
            return false;
        if (length < count && !expand(coding, shard + used, length, expanded))
            return false;
        planes[p] = length < count ? expanded : shard + used;
        used += length;
    }
    if (used != bytes)
        return false;
    gw_kernels()->join_planes(size, planes, count, x);
    return true;
}
