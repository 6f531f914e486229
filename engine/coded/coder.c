/* Opening a coder, and saving and restoring it. */
#include "engine/coded/coder.h"

#include <stdlib.h>
#include <string.h>

#include "engine/collective/collective.h"
#include "engine/core/saved.h"
#include "proto/handshake.h"

static int check_type(const struct gw_codec *codec, size_t count, gw_dtype type)
{
    /* Twice, for sums that are wider than the elements, and for encodings that are longer. */
    int error = gw_check_tensor(type, count, 2);
    if (!error && codec->lossy && !gw_type_is_float((enum gw_type)type))
        return gw_fail(-EINVAL, "the codec %s is lossy and cannot take %s; use a lossless one",
                       codec->name, gw_type_name(type));
    return error;
}

int gw_coder_check(const gw_coder *coder)
{
    if (!coder)
        return gw_fail(-EINVAL, "the coder is NULL; open one with gw_coder_open");
    return gw_comm_check(coder->comm);
}

int gw_coder_check_tensor(const gw_coder *coder, size_t count, gw_dtype type)
{
    int error = check_type(&coder->codec, count, type);
    if (!error && coder->feedback_count > 0 &&
        (count != coder->feedback_count || (enum gw_type)type != coder->feedback_type))
        return gw_fail(-EINVAL,
                       "this coder keeps error feedback for %zu x %s, not %zu x %s; open one for "
                       "each tensor",
                       coder->feedback_count, gw_type_name(coder->feedback_type), count,
                       gw_type_name(type));
    return error;
}

/* ---- Opening ---- */

static int check_options(const gw_coder_options *options)
{
    bool known = options->size >= sizeof *options && options->size <= 4096;
    for (size_t at = sizeof *options; known && at < options->size; at++)
        known = ((const uint8_t *)options)[at] == 0;
    if (!known)
        return gw_fail(-EINVAL, "these options are not set up, or are those of a later release; "
                                "start from GW_CODER_OPTIONS");
    return 0;
}

static int parse(const char *text, struct gw_codec *codec)
{
    char why[GW_CODEC_REASON_MAX];
    return gw_codec_parse(text, codec, why) ? 0 : gw_fail(-EINVAL, "%s", why);
}

static bool make_workspace(const gw_coder *coder, struct gw_workspace *space)
{
    bool decodes_all = !coder->codec.lossy && coder->codec.id != GW_CODEC_NONE;
    size_t shards = 2 + (decodes_all ? (size_t)coder->comm->size : 0);
    space->work = gw_codec_work_new();
    space->sums = aligned_alloc(64, shards * GW_PAYLOAD_MAX);
    if (!space->work || !space->sums)
        return false;
    space->spare = space->sums + GW_PAYLOAD_MAX;
    space->decoded = space->spare + GW_PAYLOAD_MAX;
    return true;
}

static bool make_feedback(gw_coder *coder)
{
    enum gw_type type = coder->feedback_type, wide = gw_sum_type(type);
    /* Rounding at random only adds to what must be kept, and with few bits makes it grow. */
    coder->codec.stochastic = false;
    coder->kept = calloc(coder->feedback_count, gw_type_size(wide));
    coder->next = calloc(coder->feedback_count, gw_type_size(wide));
    if (type != wide)
        coder->rounded = calloc(coder->feedback_count, gw_type_size(type));
    return coder->kept && coder->next && (type == wide || coder->rounded);
}

static int set_up(gw_coder *coder, const char *codec, const gw_coder_options *options)
{
    int error = check_options(options);
    if (error || (error = parse(codec, &coder->codec)) || (error = parse("none", &coder->raw)))
        return error;
    coder->seed = options->seed;
    if (options->feedback_count > 0) {
        error = check_type(&coder->codec, options->feedback_count, options->feedback_type);
        if (error)
            return error;
        coder->feedback_count = options->feedback_count;
        coder->feedback_type = (enum gw_type)options->feedback_type;
    }
    bool made = coder->feedback_count == 0 || !coder->codec.lossy || make_feedback(coder);
    for (unsigned i = 0; made && i < coder->lane_count; i++)
        made = make_workspace(coder, &coder->lanes[i]);
    return made ? 0 : gw_fail_system(ENOMEM, "open a coder");
}

int gw_coder_open(gw_comm *comm, const char *codec, const gw_coder_options *options,
                  gw_coder **coder)
{
    static const gw_coder_options defaults = GW_CODER_OPTIONS;
    if (!coder)
        return gw_fail(-EINVAL, "gw_coder_open needs a place for the coder, not NULL");
    *coder = NULL;
    int error = gw_comm_check(comm);
    if (error)
        return error;
    gw_coder *made = calloc(1, sizeof *made + comm->lane_count * sizeof made->lanes[0]);
    if (!made)
        return gw_fail_system(ENOMEM, "open a coder");
    made->comm = comm;
    made->lane_count = comm->lane_count;
    error = set_up(made, codec ? codec : "none", options ? options : &defaults);
    if (error)
        gw_coder_close(made);
    else
        *coder = made;
    return error;
}

void gw_coder_close(gw_coder *coder)
{
    if (!coder)
        return;
    for (unsigned i = 0; i < coder->lane_count; i++) {
        gw_codec_work_free(coder->lanes[i].work);
        free(coder->lanes[i].sums);
    }
    gw_free(NULL, coder->outbox);
    free(coder->rounded);
    free(coder->next);
    free(coder->kept);
    free(coder);
}

/* ---- State ---- */

enum {
    SECTIONS = 2
};

static size_t kept_bytes(const gw_coder *coder)
{
    size_t element_bytes = gw_type_size(gw_sum_type(coder->feedback_type));
    return coder->kept ? coder->feedback_count * element_bytes : 0;
}

static uint64_t identity_of(const gw_coder *coder)
{
    struct {
        char codec[GW_CODEC_NAME_MAX];
        uint64_t rank, size, seed, count, type;
    } settings = {.rank = (uint64_t)coder->comm->rank,
                  .size = (uint64_t)coder->comm->size,
                  .seed = coder->seed,
                  .count = coder->feedback_count,
                  .type = coder->feedback_type};
    memcpy(settings.codec, coder->codec.name, sizeof settings.codec);
    uint64_t identity;
    memcpy(&identity, gw_key_derive(NULL, &settings, sizeof settings).bytes, sizeof identity);
    return identity;
}

static struct gw_saved state_of(const gw_coder *coder, struct gw_section sections[SECTIONS])
{
    sections[0] = (struct gw_section){(void *)&coder->calls, sizeof coder->calls};
    sections[1] = (struct gw_section){coder->kept, kept_bytes(coder)};
    return (struct gw_saved){"coder", GW_SAVED_FEEDBACK, identity_of(coder), sections, SECTIONS};
}

int gw_coder_reset(gw_coder *coder)
{
    int error = gw_coder_check(coder);
    if (!error && coder->kept)
        memset(coder->kept, 0, kept_bytes(coder));
    return error;
}

int gw_coder_kept(const gw_coder *coder, void *kept, size_t capacity, size_t *bytes)
{
    int error = gw_coder_check(coder);
    if (error)
        return error;
    if (!bytes)
        return gw_fail(-EINVAL, "gw_coder_kept needs a place for the length, not NULL");
    *bytes = kept_bytes(coder);
    if (kept && capacity < *bytes)
        return gw_fail(-EMSGSIZE, "the coder has kept %zu bytes; pass room for as many, not %zu",
                       *bytes, capacity);
    if (kept && *bytes > 0)
        memcpy(kept, coder->kept, *bytes);
    return 0;
}

size_t gw_coder_state_bytes(const gw_coder *coder)
{
    if (gw_coder_check(coder))
        return 0;
    struct gw_section sections[SECTIONS];
    struct gw_saved saved = state_of(coder, sections);
    return gw_saved_bytes(&saved);
}

int gw_coder_save(const gw_coder *coder, void *state, size_t capacity)
{
    int error = gw_coder_check(coder);
    if (error)
        return error;
    struct gw_section sections[SECTIONS];
    struct gw_saved saved = state_of(coder, sections);
    return gw_saved_write(&saved, state, capacity);
}

int gw_coder_restore(gw_coder *coder, const void *state, size_t bytes)
{
    int error = gw_coder_check(coder);
    if (error)
        return error;
    struct gw_section sections[SECTIONS];
    struct gw_saved saved = state_of(coder, sections);
    return gw_saved_read(&saved, state, bytes);
}
