/* Seeded random streams (SplitMix64) that are the same on every host. */
#ifndef GW_TRAINER_RANDOM_H
#define GW_TRAINER_RANDOM_H

#include <stddef.h>
#include <stdint.h>

struct random {
    uint64_t state;
};

enum random_purpose {
    RANDOM_WEIGHTS,
    RANDOM_PARTITION,
    RANDOM_BATCHES,
    RANDOM_SPLIT,
    RANDOM_CLIENTS,
};

static inline uint64_t random_next(struct random *random)
{
    uint64_t z = random->state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

/* Streams that every rank must share take rank 0. */
static inline struct random random_stream(uint64_t seed, enum random_purpose purpose, int rank)
{
    struct random random = {seed};
    random.state = random_next(&random) ^ ((uint64_t)purpose << 32 | (uint32_t)rank);
    random.state = random_next(&random);
    return random;
}

/* Uniform in [-1, 1). */
static inline float random_signed(struct random *random)
{
    return (float)(random_next(random) >> 40) * 0x1p-23f - 1;
}

static inline void random_shuffle(struct random *random, uint32_t *items, size_t count)
{
    for (; count > 1; count--) {
        size_t chosen = random_next(random) % count;
        uint32_t item = items[chosen];
        items[chosen] = items[count - 1];
        items[count - 1] = item;
    }
}

#endif
