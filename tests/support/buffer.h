/* Buffers with guard bytes on both sides, and messages whose every byte can be checked. */
#ifndef GW_TESTS_SUPPORT_BUFFER_H
#define GW_TESTS_SUPPORT_BUFFER_H

#include "tests/support/rank.h"

enum memory {
    HEAP,
    POOL
};

struct buffer {
    uint8_t *data;
    size_t bytes;
    enum memory memory;
    uint8_t *block;
    gw_comm *comm;
};

const char *memory_name(enum memory memory);

/* A blank buffer that starts `skew` bytes past a multiple of 64. Freeing checks the guards. */
struct buffer buffer_new(struct rank *r, enum memory memory, size_t bytes, size_t skew);
/* The same, filled with the pattern of `seed`. */
struct buffer buffer_of(struct rank *r, enum memory memory, size_t bytes, uint64_t seed);
void buffer_free(struct buffer *buffer);
void blank(void *data, size_t bytes);
bool is_blank(const void *data, size_t bytes);

uint64_t scramble(uint64_t value);
uint64_t digest(uint64_t earlier, const void *data, size_t bytes);

/* Each seed has its own pattern, which never repeats along a buffer. */
void fill(void *data, size_t bytes, uint64_t seed);
void check_pattern(const char *place, const void *data, size_t bytes, uint64_t seed);
void check_status(const char *place, const gw_status *status, int peer, uint32_t tag, size_t bytes);
#define HOLDS(data, bytes, seed) check_pattern(HERE(#data), data, bytes, seed)
#define DESCRIBES(status, peer, tag, bytes) check_status(HERE(#status), &(status), peer, tag, bytes)

/* Send a pattern; receive the next message with this peer and tag, which must be that pattern. */
#define SEND(r, peer, tag, bytes, seed) send_pattern(HERE("SEND"), r, peer, tag, bytes, seed)
#define RECEIVE(r, peer, tag, bytes, seed)                                                         \
    receive_pattern(HERE("RECEIVE"), r, peer, tag, bytes, seed)
void send_pattern(const char *place, struct rank *r, int peer, uint32_t tag, size_t bytes,
                  uint64_t seed);
void receive_pattern(const char *place, struct rank *r, int peer, uint32_t tag, size_t bytes,
                     uint64_t seed);

/* Send to the next rank while receiving from the previous one. */
void pass_around(struct rank *r, uint32_t tag, size_t bytes, uint64_t seed);

#endif
