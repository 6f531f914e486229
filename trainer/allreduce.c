/* Synchronous SGD: after each round every rank has the same parameters. */
#include <stdlib.h>
#include <string.h>

#include "trainer/algorithm.h"
#include "trainer/clock.h"

static size_t common_bytes(const struct learner *learner)
{
    return learner->exchange->local_steps > 1 ? learner->sgd.count * sizeof(float) : 0;
}

static int open_coders(struct learner *learner, struct failure *failure)
{
    for (size_t i = 0; i < learner->layers.count; i++) {
        const struct layer *layer = &learner->layers.items[i];
        gw_coder_options options = GW_CODER_OPTIONS;
        options.seed = learner->seed << 8 | i;
        options.feedback_count = layer->count;
        int result = gw_coder_open(learner->comm, layer->codec, &options, &learner->coders[i]);
        if (result < 0)
            return failure_from_library(failure, result);
    }
    if (common_bytes(learner) == 0)
        return 0;
    learner->common = malloc(common_bytes(learner));
    if (!learner->common)
        return FAIL_NO_MEMORY(failure, "the model; use smaller layers");
    memcpy(learner->common, learner->sgd.parameters, common_bytes(learner));
    return 0;
}

/* Every rank gets -EDOM or none does, so all stop at the same layer. */
static int take_mean(struct learner *learner, float *values)
{
    double start = clock_seconds();
    int result = 0;
    for (size_t i = 0; i < learner->layers.count && result == 0; i++) {
        const struct layer *layer = &learner->layers.items[i];
        float *part = values + layer->offset;
        result = gw_coded_allreduce(learner->coders[i], part, part, layer->count, GW_F32, GW_MEAN);
    }
    learner->communicating += clock_seconds() - start;
    return result;
}

/* The change since the last round travels, since a codec would wipe out most parameters. */
static int average_parameters(struct learner *learner)
{
    const struct sgd *sgd = &learner->sgd;
    float *change = sgd->gradient, *common = learner->common;
    for (size_t i = 0; i < sgd->count; i++)
        change[i] = sgd->parameters[i] - common[i];
    int result = take_mean(learner, change);
    for (size_t i = 0; i < sgd->count && result == 0; i++)
        sgd->parameters[i] = common[i] += change[i];
    return result;
}

static int end_step(struct learner *learner, struct step step)
{
    if (learner->common) {
        sgd_update(&learner->sgd);
        return step_has_round(learner, step) ? average_parameters(learner) : 0;
    }
    int result = take_mean(learner, learner->sgd.gradient);
    if (result == 0)
        sgd_update(&learner->sgd);
    return result;
}

static size_t state_bytes(const struct learner *learner)
{
    size_t bytes = common_bytes(learner);
    for (size_t i = 0; i < learner->layers.count; i++)
        bytes += gw_coder_state_bytes(learner->coders[i]);
    return bytes;
}

static int save(const struct learner *learner, void *state)
{
    uint8_t *next = state;
    int result = 0;
    for (size_t i = 0; i < learner->layers.count && result == 0; i++) {
        size_t bytes = gw_coder_state_bytes(learner->coders[i]);
        result = gw_coder_save(learner->coders[i], next, bytes);
        next += bytes;
    }
    if (result == 0 && learner->common)
        memcpy(next, learner->common, common_bytes(learner));
    return result;
}

static int restore(struct learner *learner, const void *state, size_t bytes,
                   struct failure *failure)
{
    if (bytes != state_bytes(learner))
        return FAIL(failure, -EBADMSG,
                    "it has %zu bytes of allreduce's state, not %zu; resume with the release that "
                    "wrote it",
                    bytes, state_bytes(learner));
    const uint8_t *next = state;
    int result = 0;
    for (size_t i = 0; i < learner->layers.count && result == 0; i++) {
        size_t own = gw_coder_state_bytes(learner->coders[i]);
        result = gw_coder_restore(learner->coders[i], next, own);
        next += own;
    }
    if (result == 0 && learner->common)
        memcpy(learner->common, next, common_bytes(learner));
    return failure_from_library(failure, result);
}

static void close_coders(struct learner *learner)
{
    for (size_t i = 0; i < learner->layers.count; i++)
        gw_coder_close(learner->coders[i]);
    free(learner->common);
}

const struct algorithm allreduce_algorithm = {
    .name = "allreduce",
    .open = open_coders,
    .end_step = end_step,
    .restore = restore,
    .state_bytes = state_bytes,
    .save = save,
    .close = close_coders,
};
