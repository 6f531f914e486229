#include "tests/proto/datagram/traffic.h"

#include <string.h>

enum {
    LONGEST_COPY = 4096,
};

static uint8_t noise[2 * GW_PAYLOAD_MAX];

uint64_t next_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15U;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

__attribute__((constructor)) static void make_noise(void)
{
    uint64_t state = 1;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)next_random(&state);
}

static uint32_t choose_length(enum traffic_mix mix, uint64_t *state)
{
    static const uint32_t limits[] = {0, 64, 64, 1500, LONGEST_COPY, LONGEST_COPY, GW_PAYLOAD_MAX};
    const size_t count = sizeof limits / sizeof limits[0];
    size_t kind = mix == TRAFFIC_TINY ? 1 : next_random(state) % (count + 1);
    if (mix == TRAFFIC_BULK || kind == count)
        return GW_PAYLOAD_MAX;
    return (uint32_t)(next_random(state) % (limits[kind] + 1));
}

struct traffic_frame traffic_frame(const struct traffic *traffic, uint32_t index)
{
    uint64_t state = traffic->seed << 32 | index;
    struct traffic_frame frame = {.bytes = choose_length(traffic->mix, &state)};
    memcpy(frame.header, noise + next_random(&state) % GW_PAYLOAD_MAX, GW_HEADER_BYTES);
    frame.payload = noise + next_random(&state) % GW_PAYLOAD_MAX;
    frame.lent = frame.bytes > LONGEST_COPY || (frame.bytes > 0 && next_random(&state) % 8 == 0);
    return frame;
}

bool traffic_matches(const struct traffic *traffic, uint32_t index, const void *header,
                     const void *payload, uint32_t bytes)
{
    struct traffic_frame frame = traffic_frame(traffic, index);
    return index < traffic->frames && bytes == frame.bytes &&
           memcmp(header, frame.header, GW_HEADER_BYTES) == 0 &&
           memcmp(payload, frame.payload, bytes) == 0;
}
