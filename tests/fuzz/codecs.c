/* The codecs' spellings and shards, coded messages, and the state that coders and handles save. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "proto/codec/codec.h"
#include "tests/fuzz/library.h"

enum {
    UNTOUCHED = 0x11,
    SEED_COUNT = 300, /* a whole block and a part of one */
    STATE_COUNT = 40,
    MESSAGE_CAPACITY = 40000, /* several shards */
    FLOAT_TYPES = GW_TYPE_F16 + 1,
};

static const char *const values[] = {"none",   "bf16",   "fp16",   "int8",   "int4",
                                     "qsgd:2", "qsgd:3", "qsgd:4", "qsgd:5", "qsgd:6",
                                     "qsgd:7", "qsgd:8", "sign",   "zstd",   "lz4"};
static const char *const selectors[] = {"", "topk:0.1+", "randk:0.2+"};
enum {
    SPELLINGS = FUZZ_COUNT(values) * FUZZ_COUNT(selectors)
};

static struct gw_codec codecs[SPELLINGS];
static struct gw_codec_work *work;

static void start_codecs(void)
{
    for (size_t i = 0; i < SPELLINGS; i++) {
        char name[GW_CODEC_NAME_MAX], why[GW_CODEC_REASON_MAX];
        stpcpy(stpcpy(name, selectors[i / FUZZ_COUNT(values)]), values[i % FUZZ_COUNT(values)]);
        FUZZ_CHECK(gw_codec_parse(name, &codecs[i], why));
    }
    /* A row that is added to the table must be added here. */
    for (size_t row = 0; gw_codec_example(row); row++) {
        const char *example = gw_codec_example(row);
        size_t i = 0;
        while (i < SPELLINGS && strncmp(codecs[i].name, example, strcspn(example, ":")) != 0)
            i++;
        FUZZ_CHECK(i < SPELLINGS);
    }
    FUZZ_CHECK((work = gw_codec_work_new()));
}

/* Few distinct values, so that the compressors have something to do. */
static void *make_tensor(enum gw_type type, size_t count)
{
    float *floats = fuzz_alloc(count * sizeof *floats);
    for (size_t i = 0; i < count; i++)
        floats[i] = (float)(i * 7 % 13) - 6;
    void *x = fuzz_alloc(count * gw_type_size(type));
    gw_convert(type, x, GW_TYPE_F32, floats, count);
    return x;
}

/* ---- Spellings ---- */

static bool run_spelling(struct fuzz_input *input)
{
    struct gw_codec codec, again;
    char why[GW_CODEC_REASON_MAX];
    if (!gw_codec_parse(fuzz_string(*input), &codec, why)) {
        fuzz_check_message(why);
        return false;
    }
    FUZZ_CHECK(codec.fraction > 0 && codec.fraction <= 1);
    FUZZ_CHECK(gw_codec_parse(codec.name, &again, why));
    FUZZ_CHECK(memcmp(codec.name, again.name, sizeof codec.name) == 0);
    FUZZ_CHECK(codec.id == again.id && codec.bits == again.bits &&
               codec.fraction == again.fraction && codec.selector == again.selector);
    return true;
}

static void sow_spellings(void)
{
    for (size_t row = 0; gw_codec_example(row); row++) {
        fuzz_put_text(gw_codec_example(row));
        fuzz_end_seed();
    }
    fuzz_put_text("topk:2.5e-3+qsgd:5");
    fuzz_end_seed();
}

/* ---- Shards ---- */

static void *untouched(size_t bytes)
{
    return memset(fuzz_alloc(bytes), UNTOUCHED, bytes);
}

static bool is_untouched(const uint8_t *data, size_t bytes)
{
    return bytes == 0 || (*data == UNTOUCHED && memcmp(data, data + 1, bytes - 1) == 0);
}

/* Returns the tensor, or NULL. All three decoders give one verdict, and a refusal writes nothing.
 */
static void *decode(const struct gw_coding *coding, const void *shard, size_t bytes)
{
    size_t count = coding->count, x_bytes = count * gw_type_size(coding->type);
    size_t sum_bytes = count * gw_type_size(gw_sum_type(coding->type));
    void *x = untouched(x_bytes), *sums = untouched(sum_bytes);
    bool valid = gw_decode(coding, shard, bytes, x);
    FUZZ_CHECK(gw_decode_add(coding, shard, bytes, 0.5, sums) == valid);

    const uint32_t *indices;
    const void *picked;
    ptrdiff_t sent = gw_decode_sparse(coding, shard, bytes, &indices, &picked);
    FUZZ_CHECK((sent >= 0) == (valid && coding->codec->selector != GW_SELECT_ALL));
    for (ptrdiff_t i = 0; i < sent; i++)
        FUZZ_CHECK(indices[i] < count && (i == 0 || indices[i - 1] < indices[i]));
    FUZZ_CHECK(valid || (is_untouched(x, x_bytes) && is_untouched(sums, sum_bytes)));
    return valid ? x : NULL;
}

/* A round mixes these codecs' shards in once their length is right. */
static void mix(const struct gw_coding *coding, const void *shard, size_t bytes)
{
    const struct gw_codec *codec = coding->codec;
    if (codec->selector != GW_SELECT_ALL || (!codec->lossy && codec->id != GW_CODEC_NONE) ||
        bytes != gw_codec_bound(codec, coding->type, coding->count) || coding->count == 0)
        return;
    gw_mix(codec, &(struct gw_mix){.type = coding->type,
                                   .x = untouched(coding->count * gw_type_size(coding->type)),
                                   .count = coding->count,
                                   .own = shard,
                                   .self_weight = 0.5,
                                   .neighbours = 1,
                                   .shards = &shard,
                                   .weights = &(double){0.5}});
}

static bool run_shard(struct fuzz_input *input)
{
    static const char *const kernels[] = {"portable", "avx2", "avx512"};
    struct gw_coding coding = {.codec = &codecs[fuzz_number(input, 1) % SPELLINGS], .work = work};
    coding.type = fuzz_number(input, 1) % FLOAT_TYPES;
    /* Mostly short, which is quicker, and now and then just over the limit. */
    size_t count = fuzz_number(input, 2), most = gw_codec_shard_elements(coding.codec, coding.type);
    coding.count = count < 0xfff0 ? count % 1100 : most + 1 - count % 16;
    const void *shard = fuzz_copy(*input);

    const void *first = NULL;
    for (size_t i = 0; i < FUZZ_COUNT(kernels) && gw_kernels_choose(kernels[i]); i++) {
        const void *x = decode(&coding, shard, input->bytes);
        mix(&coding, shard, input->bytes);
        first = i == 0 ? x : first;
        FUZZ_CHECK(!x == !first);
        FUZZ_CHECK(!x || memcmp(x, first, coding.count * gw_type_size(coding.type)) == 0);
    }
    if (first && coding.codec->lossy) {
        double *wide = fuzz_alloc(coding.count * sizeof *wide);
        gw_convert(GW_TYPE_F64, wide, coding.type, first, coding.count);
        for (size_t i = 0; i < coding.count; i++)
            FUZZ_CHECK(isfinite(wide[i]));
    }
    return first;
}

static void sow_shards(void)
{
    for (size_t i = 0; i < SPELLINGS; i++) {
        enum gw_type type = i % FLOAT_TYPES;
        const void *x = make_tensor(type, SEED_COUNT);
        struct gw_choice choice = gw_codec_choose(&codecs[i], type, x, SEED_COUNT, i, work);
        struct gw_coding coding = {&codecs[i], type, SEED_COUNT, work, &choice, 0, NULL};
        void *shard = fuzz_alloc(gw_codec_bound(&codecs[i], type, SEED_COUNT));
        ptrdiff_t bytes = gw_encode(&coding, x, shard);
        FUZZ_CHECK(bytes > 0);
        fuzz_put_number(i, 1);
        fuzz_put_number(type, 1);
        fuzz_put_number(SEED_COUNT, 2);
        fuzz_put(shard, (size_t)bytes);
        fuzz_end_seed();
    }
}

/* ---- Coded messages ---- */

static gw_coder *reader;

static void start_messages(void)
{
    FUZZ_CHECK(gw_coder_open(job_of_one(), "none", NULL, &reader) == 0);
}

/* As a caller does who learns the type and the count from the refusals. */
static bool run_message(struct fuzz_input *input)
{
    const void *message = fuzz_copy(*input);
    gw_coded_status status;
    int result = gw_coded_decode(reader, message, input->bytes, NULL, 0, GW_F32, &status);
    if ((result == -EPROTO || result == -EMSGSIZE) && status.count <= MESSAGE_CAPACITY) {
        void *x = fuzz_alloc(status.count * gw_type_size((enum gw_type)status.type));
        result =
            gw_coded_decode(reader, message, input->bytes, x, status.count, status.type, &status);
        FUZZ_CHECK(result == 0 || result == -EBADMSG || result == -EDOM);
    }
    return succeeded(result) || result == -EDOM;
}

static void sow_message(const char *codec, const void *x, size_t count, gw_dtype type)
{
    gw_coder *coder;
    FUZZ_CHECK(gw_coder_open(job_of_one(), codec, NULL, &coder) == 0);
    size_t bytes = gw_coded_bound(coder, count, type);
    void *message = fuzz_alloc(bytes);
    int result = gw_coded_encode(coder, x, count, type, message, bytes, &bytes);
    FUZZ_CHECK(result == 0 || result == -EDOM);
    gw_coder_close(coder);
    fuzz_put(message, bytes);
    fuzz_end_seed();
}

static void sow_messages(void)
{
    for (size_t row = 0; gw_codec_example(row); row++)
        sow_message(gw_codec_example(row), make_tensor(row % FLOAT_TYPES, 70), 70,
                    row % FLOAT_TYPES);
    sow_message("topk:0.001+int4", make_tensor(GW_TYPE_F64, 9000), 9000, GW_F64);
    sow_message("zstd", (int64_t[100]){1, 2, 3}, 100, GW_I64);
    sow_message("int8", (float[]){1, NAN}, 2, GW_F32);
}

/* ---- Saved state. What is accepted is saved again and used. ---- */

static const struct keeper {
    const char *codec;
    const char *method; /* of a gossip handle; NULL for a coder */
    gw_dtype type;
} keepers[] = {
    {"qsgd:4", NULL, GW_F32},
    {"topk:0.1+int8", NULL, GW_F64},
    {"sign", NULL, GW_BF16},
    {"none", "plain", GW_F32},
    {"int4", "feedback", GW_F16},
    {"sign", "choco", GW_BF16},
    {"topk:0.1", "choco", GW_F32},
    {"topk:0.1", "partial", GW_F64},
    {"topk:0.1", "partial-own", GW_F32},
};

static struct kept {
    gw_coder *coder;
    gw_gossip *gossip;
    size_t bytes;
} kept[FUZZ_COUNT(keepers)];

static void start_states(void)
{
    for (size_t i = 0; i < FUZZ_COUNT(keepers); i++) {
        const struct keeper *keeper = &keepers[i];
        if (keeper->method) {
            gw_gossip_options options = GW_GOSSIP_OPTIONS;
            options.method = keeper->method;
            options.push_sum = strcmp(keeper->codec, "none") == 0;
            gw_tensor tensor = {STATE_COUNT, keeper->type, keeper->codec};
            FUZZ_CHECK(!gw_gossip_open_list(job_of_one(), &options, &tensor, 1, &kept[i].gossip));
            kept[i].bytes = gw_gossip_state_bytes(kept[i].gossip);
        } else {
            gw_coder_options options = {sizeof options, 1, STATE_COUNT, keeper->type};
            FUZZ_CHECK(!gw_coder_open(job_of_one(), keeper->codec, &options, &kept[i].coder));
            kept[i].bytes = gw_coder_state_bytes(kept[i].coder);
        }
    }
}

static void *save(const struct kept *one)
{
    void *state = fuzz_alloc(one->bytes);
    FUZZ_CHECK((one->coder ? gw_coder_save(one->coder, state, one->bytes)
                           : gw_gossip_save(one->gossip, state, one->bytes)) == 0);
    return state;
}

static void use(const struct kept *one, gw_dtype type)
{
    void *x = make_tensor((enum gw_type)type, STATE_COUNT);
    int result = one->coder ? gw_coded_allreduce(one->coder, x, x, STATE_COUNT, type, GW_MEAN)
                            : gw_gossip_average(one->gossip, x);
    FUZZ_CHECK(succeeded(result) || result == -EDOM);
}

static bool restore(const struct kept *one, const void *state, size_t bytes)
{
    const void *before = save(one);
    if (succeeded(one->coder ? gw_coder_restore(one->coder, state, bytes)
                             : gw_gossip_restore(one->gossip, state, bytes)))
        return true;
    FUZZ_CHECK(memcmp(before, save(one), one->bytes) == 0);
    return false;
}

static bool run_state(struct fuzz_input *input)
{
    size_t nth = fuzz_number(input, 1) % FUZZ_COUNT(keepers);
    uint8_t *state = fuzz_copy(*input);
    restore(&kept[nth], state, input->bytes);
    seal_states(state, input->bytes);
    if (!restore(&kept[nth], state, input->bytes))
        return false;
    use(&kept[nth], keepers[nth].type);
    use(&kept[nth], keepers[nth].type);
    return true;
}

static void sow_states(void)
{
    for (size_t i = 0; i < FUZZ_COUNT(keepers); i++) {
        use(&kept[i], keepers[i].type);
        uint8_t *state = save(&kept[i]);
        state[kept[i].bytes - 1] ^= 1; /* so that only the sealing lets it in */
        fuzz_put_number(i, 1);
        fuzz_put(state, kept[i].bytes);
        fuzz_end_seed();
    }
}

const struct fuzz_part fuzz_parts[] = {
    {"spelling", NULL, sow_spellings, run_spelling},
    {"shard", start_codecs, sow_shards, run_shard},
    {"message", start_messages, sow_messages, run_message},
    {"state", start_states, sow_states, run_state},
    {0},
};
