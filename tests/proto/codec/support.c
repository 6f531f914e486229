#include "tests/proto/codec/support.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    SLOTS = 2 * MAX_PEERS + 8,
    SLOT_BYTES = 64 * 1024, /* a whole number of pages everywhere */
    GUARD_BYTES = 64,
    GUARD = 0xa5,
};

struct slot {
    uint8_t *end; /* where the page that faults begins */
    uint8_t *start;
    size_t bytes;
};

unsigned samples_per_variant = 280;

static struct slot slots[SLOTS];
static size_t slots_used;
static uint64_t random_state;
static char sample_name[128] = "fixed case";

uint64_t random_bits(void)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    uint64_t bits = (random_state ^ (random_state >> 32)) * 0xd6e8feb86659fd93U;
    return bits ^ (bits >> 32);
}

size_t random_below(size_t limit)
{
    return random_bits() % limit;
}

double random_unit(void)
{
    return (double)(random_bits() >> 11) * 0x1p-53;
}

double random_normal(void)
{
    const double radius = sqrt(-2 * log(1 - random_unit()));
    return radius * cos(2 * M_PI * random_unit());
}

struct gw_codec codec_named(const char *name)
{
    struct gw_codec codec;
    char why[GW_CODEC_REASON_MAX];
    if (!gw_codec_parse(name, &codec, why))
        fail_msg("%s", why);
    return codec;
}

const struct gw_codec *codec_at(unsigned variant)
{
    static const char *const names[DENSE_CODECS] = {
        "none",   "bf16",   "fp16",   "int8",   "int4",   "sign", "qsgd:2", "qsgd:3",
        "qsgd:4", "qsgd:5", "qsgd:6", "qsgd:7", "qsgd:8", "zstd", "lz4"};
    static struct gw_codec codecs[DENSE_CODECS];
    if (!codecs[variant].name[0])
        codecs[variant] = codec_named(names[variant]);
    return &codecs[variant];
}

const struct gw_codec *codec_of(const struct sample *sample)
{
    const unsigned qsgd = FIXED_KINDS - 1, widths = FIXED_CODECS - qsgd;
    if (sample->variant == qsgd)
        return codec_at(qsgd + (unsigned)((sample->count + sample->peers) % widths));
    return codec_at(sample->variant < qsgd ? sample->variant : sample->variant + widths - 1);
}

struct gw_coding coding_of(const struct gw_codec *codec, enum gw_type type, size_t count)
{
    static struct gw_codec_work *work;
    static struct gw_choice choice;
    work = work ? work : gw_codec_work_new();
    assert_non_null(work);
    choice = (struct gw_choice){.seed = random_bits()};
    const size_t offset = (random_bits() >> (24 + random_below(40))) * GW_CODEC_BLOCK;
    return (struct gw_coding){codec, type, count, work, &choice, offset, NULL};
}

bool encodes(const struct gw_codec *codec, enum gw_type type, const void *x, size_t count,
             void *out)
{
    const struct gw_coding coding = coding_of(codec, type, count);
    return gw_encode(&coding, x, out) >= 0;
}

void *guarded(size_t bytes)
{
    assert_true(slots_used < SLOTS && bytes <= SLOT_BYTES / 2);
    struct slot *slot = &slots[slots_used++];
    if (!slot->end) {
        uint8_t *map =
            mmap(NULL, 2 * (size_t)SLOT_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        assert_ptr_not_equal(map, MAP_FAILED);
        assert_int_equal(mprotect(map, SLOT_BYTES, PROT_READ | PROT_WRITE), 0);
        slot->end = map + SLOT_BYTES;
    }
    size_t slack = random_below(2) ? random_below(GUARD_BYTES) : 0;
    slot->start = slot->end - slack - bytes;
    slot->bytes = bytes;
    memset(slot->start - GUARD_BYTES, GUARD, GUARD_BYTES + bytes + slack);
    return slot->start;
}

void *guarded_copy(const void *from, size_t bytes)
{
    return memcpy(guarded(bytes), from, bytes);
}

static void check_guard(const uint8_t *from, const uint8_t *to)
{
    for (; from < to; from++) {
        if (*from != GUARD)
            fail_msg("%s: a byte outside a buffer was written", sample_name);
    }
}

static void release_buffers(void)
{
    while (slots_used > 0) {
        const struct slot *slot = &slots[--slots_used];
        check_guard(slot->start - GUARD_BYTES, slot->start);
        check_guard(slot->start + slot->bytes, slot->end);
    }
}

/* The size that the values of one tensor share. */
static double pick_magnitude(enum gw_type type, enum values values)
{
    const struct format *format = format_of(type);
    if (values == VALUES_TINY) {
        const int exponents[] = {format->min_exponent, -126, -119, -14};
        int exponent = exponents[random_below(4)] + 1 - (int)random_below(format->digits + 1);
        return ldexp(1, exponent);
    }
    if (values == VALUES_HUGE)
        return fmin(format->largest, format_of(random_below(FLOAT_TYPES))->largest);
    return ldexp(1 + random_unit(), (int)random_below(12) - 8);
}

static double pick_float(enum gw_type type, enum values values, double magnitude)
{
    const double sign = random_below(2) ? 1 : -1;
    const double specials[] = {0, 0, 1, ulp(type, 0), format_of(type)->largest, INFINITY, NAN};
    switch (values) {
    case VALUES_ZEROS:
        return sign * 0.0;
    case VALUES_CONSTANT:
        return magnitude;
    case VALUES_HUGE:
        return sign * magnitude * fmin(1, 2 * random_unit());
    case VALUES_SPECIAL:
        return sign * specials[random_below(sizeof specials / sizeof specials[0])];
    default:
        return sign * magnitude * random_unit();
    }
}

static uint64_t pick_integer(enum gw_type type, enum values values)
{
    uint64_t near_zero = random_below(9) - 4;
    if (values < VALUES_HUGE)
        return near_zero;
    return near_zero + (UINT64_C(1) << (8 * gw_type_size(type) - 1));
}

void *guarded_tensor(enum gw_type type, size_t count, enum values values)
{
    void *x = guarded(count * gw_type_size(type));
    double magnitude = gw_type_is_float(type) ? pick_magnitude(type, values) : 0;
    for (size_t i = 0; i < count; i++) {
        if (values == VALUES_BITS)
            put_bits(type, x, i, random_bits());
        else if (gw_type_is_float(type))
            put(type, x, i, pick_float(type, values, magnitude));
        else
            put_bits(type, x, i, pick_integer(type, values));
    }
    return x;
}

/* A few samples have hundreds of peers. They fall on different kinds of values, and stay short. */
static bool is_crowded(unsigned index)
{
    return index % 40 == 3;
}

/* Every short length comes first, then lengths beside a multiple of a step, and any length. */
static size_t pick_count(unsigned index)
{
    if (is_crowded(index))
        return 64 + random_below(32);
    if (index % 2 == 0 && index / 2 <= 130)
        return index / 2;
    if (random_below(2))
        return 64 * (1 + random_below(MAX_COUNT / 64)) - 1 + random_below(3);
    return random_below(MAX_COUNT + 1);
}

static size_t pick_peers(unsigned index)
{
    if (is_crowded(index))
        return MAX_PEERS - random_below(MAX_PEERS / 2);
    return 1 + random_below(random_below(2) ? 2 : 8);
}

void for_samples(unsigned types, unsigned variants, void (*check)(const struct sample *))
{
    slots_used = 0;
    for (unsigned pair = 0; pair < types * variants; pair++) {
        for (unsigned index = 0; index < samples_per_variant; index++) {
            random_state = (uint64_t)pair << 32 | index;
            struct sample sample = {pair / variants, pair % variants, index % VALUES_KINDS, 0, 0};
            sample.count = pick_count(index);
            sample.peers = pick_peers(index);
            (void)snprintf(sample_name, sizeof sample_name,
                           "sample %u (%s, variant %u, values %d, count %zu, %zu peers)", index,
                           gw_type_name(sample.type), sample.variant, sample.values, sample.count,
                           sample.peers);
            check(&sample);
            release_buffers();
        }
    }
    (void)snprintf(sample_name, sizeof sample_name, "fixed case");
}

void expect_same_bits(enum gw_type type, const void *got, const void *expected, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t ours = (uint64_t)get_integer(type, got, i);
        uint64_t theirs = (uint64_t)get_integer(type, expected, i);
        if (ours != theirs)
            fail_msg("%s: element %zu is %#" PRIx64 ", not %#" PRIx64, sample_name, i, ours,
                     theirs);
    }
}

void expect_within(double got, long double expected, long double bound)
{
    if (!(fabsl(got - expected) <= bound))
        fail_msg("%s: %a is not within %La of %La", sample_name, got, bound, expected);
}

void expect_decodes_to(const struct gw_coding *coding, const void *shard, size_t bytes,
                       const uint32_t *indices, size_t sent, const void *values)
{
    const enum gw_type type = coding->type, real = sum_type(type);
    const size_t count = coding->count;
    const double weight = round_to(real, random_unit() - 0.5), largest = format_of(type)->largest;
    void *x = guarded(count * gw_type_size(type));
    void *expected = memset(guarded(count * gw_type_size(type)), 0, count * gw_type_size(type));
    void *sums = guarded_tensor(real, count, VALUES_ORDINARY);
    void *expected_sums = guarded_copy(sums, count * gw_type_size(real));
    void *expected_values = guarded(sent * gw_type_size(real));
    for (size_t i = 0; i < sent; i++) {
        const size_t at = indices ? indices[i] : i;
        const double value = reference_decode(coding->codec, type, values, i);
        put(type, expected, at, fmax(-largest, fmin(largest, value)));
        put(real, expected_sums, at, get(real, sums, at) + round_to(real, weight * value));
        put(real, expected_values, i, value);
    }
    assert_true(gw_decode(coding, shard, bytes, x));
    expect_same_bits(type, x, coding->codec->lossy ? expected : values, count);
    assert_true(gw_decode_add(coding, shard, bytes, weight, sums));
    expect_same_bits(real, sums, expected_sums, count);
    if (!indices)
        return;
    const uint32_t *got_indices;
    const void *got_values;
    assert_int_equal(gw_decode_sparse(coding, shard, bytes, &got_indices, &got_values), sent);
    expect_same_bits(GW_TYPE_I32, got_indices, indices, sent);
    expect_same_bits(real, got_values, expected_values, sent);
}
