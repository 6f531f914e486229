#include "tests/support/buffer.h"

#include <stdlib.h>
#include <string.h>

enum {
    GUARD_BYTES = 64,
    BLANK = 0xa5
};

const char *memory_name(enum memory memory)
{
    return memory == POOL ? "pool" : "heap";
}

void blank(void *data, size_t bytes)
{
    memset(data, BLANK, bytes);
}

bool is_blank(const void *data, size_t bytes)
{
    const uint8_t *first = data;
    return bytes == 0 || (*first == BLANK && memcmp(first, first + 1, bytes - 1) == 0);
}

struct buffer buffer_new(struct rank *r, enum memory memory, size_t bytes, size_t skew)
{
    size_t total = GUARD_BYTES + skew + bytes + GUARD_BYTES;
    void *block = NULL;
    if (memory == POOL)
        block = gw_alloc(r->comm, total);
    else
        EQUAL(posix_memalign(&block, 64, total), 0);
    CHECK_THAT(block, "no pool memory for %zu bytes", total);
    blank(block, total);
    return (struct buffer){.data = (uint8_t *)block + GUARD_BYTES + skew,
                           .bytes = bytes,
                           .memory = memory,
                           .block = block,
                           .comm = r->comm};
}

struct buffer buffer_of(struct rank *r, enum memory memory, size_t bytes, uint64_t seed)
{
    struct buffer buffer = buffer_new(r, memory, bytes, 0);
    fill(buffer.data, bytes, seed);
    return buffer;
}

void buffer_free(struct buffer *buffer)
{
    CHECK_THAT(is_blank(buffer->block, (size_t)(buffer->data - buffer->block)),
               "something wrote before a buffer of %zu bytes", buffer->bytes);
    CHECK_THAT(is_blank(buffer->data + buffer->bytes, GUARD_BYTES),
               "something wrote past a buffer of %zu bytes", buffer->bytes);
    /* Whoever still reads it now gets the wrong bytes. */
    blank(buffer->data, buffer->bytes);
    if (buffer->memory == POOL)
        gw_free(buffer->comm, buffer->block);
    else
        free(buffer->block);
}

/* ---- Patterns ---- */

#define ODD_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

uint64_t scramble(uint64_t value)
{
    for (int turn = 0; turn < 3; turn++) {
        value = (value + 1) * ODD_MULTIPLIER;
        value ^= value >> 29;
    }
    return value;
}

uint64_t digest(uint64_t earlier, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        earlier = (earlier ^ ((const uint8_t *)data)[i]) * ODD_MULTIPLIER + 1;
    return earlier;
}

void fill(void *data, size_t bytes, uint64_t seed)
{
    uint64_t word = scramble(seed);
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word, word += ODD_MULTIPLIER)
        memcpy((uint8_t *)data + at, &word, sizeof word);
    memcpy((uint8_t *)data + at, &word, bytes - at);
}

void check_pattern(const char *place, const void *data, size_t bytes, uint64_t seed)
{
    uint64_t word = scramble(seed);
    size_t at = 0;
    for (; at + sizeof word <= bytes; at += sizeof word, word += ODD_MULTIPLIER) {
        uint64_t found;
        memcpy(&found, (const uint8_t *)data + at, sizeof found);
        if (found != word)
            check_failed(place, "wrong bytes at %zu of %zu", at, bytes);
    }
    if (memcmp((const uint8_t *)data + at, &word, bytes - at) != 0)
        check_failed(place, "wrong bytes at the end of %zu", bytes);
}

void check_status(const char *place, const gw_status *status, int peer, uint32_t tag, size_t bytes)
{
    if (status->peer != peer || status->tag != tag || status->bytes != bytes)
        check_failed(place, "has peer %d, tag %u and %zu bytes, not %d, %u and %zu", status->peer,
                     status->tag, status->bytes, peer, tag, bytes);
}

/* ---- Messages ---- */

void send_pattern(const char *place, struct rank *r, int peer, uint32_t tag, size_t bytes,
                  uint64_t seed)
{
    struct buffer out = buffer_of(r, HEAP, bytes, seed);
    check_step(place);
    check_result(place, gw_send(r->comm, peer, tag, out.data, bytes), 0);
    buffer_free(&out);
}

void receive_pattern(const char *place, struct rank *r, int peer, uint32_t tag, size_t bytes,
                     uint64_t seed)
{
    struct buffer in = buffer_new(r, HEAP, bytes, 0);
    gw_status status;
    check_step(place);
    check_result(place, gw_recv(r->comm, peer, tag, in.data, bytes, &status), 0);
    check_status(place, &status, peer, tag, bytes);
    check_pattern(place, in.data, bytes, seed);
    buffer_free(&in);
}

void pass_around(struct rank *r, uint32_t tag, size_t bytes, uint64_t seed)
{
    struct buffer out = buffer_of(r, seed % 2 ? POOL : HEAP, bytes, scramble(seed) + r->id);
    gw_request *request;
    OK(gw_isend(r->comm, r->next, tag, out.data, bytes, &request));
    RECEIVE(r, r->previous, tag, bytes, scramble(seed) + r->previous);
    OK(gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL));
    buffer_free(&out);
}
