#include "trainer/checkpoint/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "trainer/model/blas.h"

struct counters {
    uint64_t position, shuffler, diverged_at, wire_bytes;
    double loss, samples, seconds, communicating;
    char kernels[32];
};

_Static_assert(sizeof(struct counters) == 96, "a change needs a new format version");
_Static_assert(sizeof(struct train_report) == 72, "a change needs a new format version");

/* The sections that do not lie in the job as they are. */
struct captured {
    struct counters counters;
    char settings[FACTS_TEXT_MAX];
    _Alignas(max_align_t) uint8_t algorithm[];
};

static uint64_t epochs_ended(const struct train_plan *plan, uint64_t step)
{
    return step == plan->steps ? plan->epochs : step / plan->steps_per_epoch;
}

/* The sections after `step` steps, but for the data of those in `struct captured`. */
static void lay_out(const struct job *job, uint64_t step, struct section sections[SECTIONS])
{
    const struct learner *learner = &job->learner;
    size_t vector = learner->sgd.count * sizeof(float);
    char settings[FACTS_TEXT_MAX];
    sections[SECTION_SETTINGS] = (struct section){NULL, facts_to_text(&job->facts, settings)};
    sections[SECTION_COUNTERS] = (struct section){NULL, sizeof(struct counters)};
    sections[SECTION_HISTORY] =
        (struct section){job->history, epochs_ended(&job->plan, step) * sizeof *job->history};
    sections[SECTION_PARAMETERS] = (struct section){learner->sgd.parameters, vector};
    sections[SECTION_VELOCITY] = (struct section){learner->sgd.velocity, vector};
    sections[SECTION_ORDER] =
        (struct section){job->order, job->data.training.count * sizeof *job->order};
    sections[SECTION_ALGORITHM] =
        (struct section){NULL, job->settings->algorithm->state_bytes(learner)};
}

uint64_t state_file_bytes(const struct job *job)
{
    struct checkpoint last = {0};
    lay_out(job, job->plan.steps, last.sections);
    return checkpoint_file_bytes(&last);
}

int state_capture(const struct job *job, struct checkpoint *checkpoint)
{
    *checkpoint = (struct checkpoint){.rank = (uint32_t)gw_rank(job->comm), .step = job->steps};
    struct section *sections = checkpoint->sections;
    lay_out(job, job->steps, sections);
    struct captured *captured = malloc(sizeof *captured + sections[SECTION_ALGORITHM].bytes);
    if (!captured)
        return FAIL_NO_MEMORY(job->failure, "a checkpoint");
    checkpoint->memory = captured;
    sections[SECTION_SETTINGS].data = captured->settings;
    sections[SECTION_COUNTERS].data = &captured->counters;
    sections[SECTION_ALGORITHM].data = captured->algorithm;

    facts_to_text(&job->facts, captured->settings);
    captured->counters = (struct counters){
        .position = job->position,
        .shuffler = job->shuffler.state,
        .diverged_at = job->diverged_at,
        .wire_bytes = job->tally.wire_bytes,
        .loss = job->tally.loss,
        .samples = job->tally.samples,
        .seconds = job->tally.seconds,
        .communicating = job->learner.communicating,
    };
    snprintf(captured->counters.kernels, sizeof captured->counters.kernels, "%s", blas_kernels());
    int result = job->settings->algorithm->save(&job->learner, captured->algorithm);
    return failure_from_library(job->failure, result);
}

static int check_settings(const struct job *job, struct section section, const char *path)
{
    struct facts saved;
    if (!facts_from_text(&saved, section.data, section.bytes))
        return checkpoint_damaged(path, "its settings cannot be read", job->failure);

    char list[512] = "";
    struct difference found;
    for (size_t cursor = 0; facts_differ(&job->facts, &saved, &cursor, &found);) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s is %s there and %s here", used ? "; " : "",
                 found.name, found.theirs, found.ours);
    }
    if (!list[0])
        return 0;
    return FAIL(job->failure, -EINVAL,
                "the checkpoint %s is from a run with other settings or data: %s. Nothing was "
                "changed; resume as that run was started, or give --checkpoint another folder",
                path, list);
}

static struct counters counters_of(const struct checkpoint *checkpoint)
{
    struct counters counters;
    memcpy(&counters, checkpoint->sections[SECTION_COUNTERS].data, sizeof counters);
    counters.kernels[sizeof counters.kernels - 1] = '\0';
    return counters;
}

/* A checksum shows that the file is as it was written, not that its numbers can be trusted. */
static bool fits(const struct job *job, const struct checkpoint *checkpoint)
{
    if (checkpoint->step > job->plan.steps)
        return false;
    struct section expected[SECTIONS];
    lay_out(job, checkpoint->step, expected);
    /* The algorithm judges its own section. */
    for (size_t i = SECTION_COUNTERS; i < SECTION_ALGORITHM; i++)
        if (checkpoint->sections[i].bytes != expected[i].bytes)
            return false;

    size_t samples = job->data.training.count;
    const uint8_t *order = checkpoint->sections[SECTION_ORDER].data;
    for (size_t i = 0; i < samples; i++) {
        uint32_t sample;
        memcpy(&sample, order + i * sizeof sample, sizeof sample);
        if (sample >= samples)
            return false;
    }
    return counters_of(checkpoint).position < samples;
}

int state_check(const struct job *job, const struct checkpoint *checkpoint, const char *path)
{
    int result = check_settings(job, checkpoint->sections[SECTION_SETTINGS], path);
    if (result == 0 && !fits(job, checkpoint))
        return checkpoint_damaged(path, "its contents do not fit its settings", job->failure);
    return result;
}

static void copy_out(void *to, struct section section)
{
    memcpy(to, section.data, section.bytes);
}

static int restore_algorithm(struct job *job, struct section section, const char *path)
{
    struct failure cause = {""};
    int result =
        job->settings->algorithm->restore(&job->learner, section.data, section.bytes, &cause);
    if (result < 0)
        return FAIL(job->failure, result, "cannot go on from the checkpoint %s: %s", path,
                    cause.text);
    return 0;
}

int state_restore(struct job *job, const struct checkpoint *checkpoint, const char *path)
{
    const struct section *sections = checkpoint->sections;
    int result = job_agree(job, restore_algorithm(job, sections[SECTION_ALGORITHM], path));
    if (result < 0)
        return result;
    copy_out(job->history, sections[SECTION_HISTORY]);
    copy_out(job->learner.sgd.parameters, sections[SECTION_PARAMETERS]);
    copy_out(job->learner.sgd.velocity, sections[SECTION_VELOCITY]);
    copy_out(job->order, sections[SECTION_ORDER]);

    struct counters counters = counters_of(checkpoint);
    job->steps = job->plan.resumed_steps = checkpoint->step;
    job->epochs = epochs_ended(&job->plan, checkpoint->step);
    job->position = counters.position;
    job->shuffler.state = counters.shuffler;
    job->diverged_at = counters.diverged_at;
    job->learner.communicating = counters.communicating;
    job->tally = (struct tally){
        .loss = counters.loss,
        .samples = counters.samples,
        .seconds = counters.seconds,
        .wire_bytes = counters.wire_bytes,
    };
    if (job->steps < job->plan.steps && strcmp(counters.kernels, blas_kernels()) != 0)
        job_note(job,
                 "%s was computed with the BLAS kernels %s, and this rank has %s; for the same "
                 "bits as without the break, set OPENBLAS_CORETYPE",
                 path, counters.kernels, blas_kernels());
    return 0;
}
