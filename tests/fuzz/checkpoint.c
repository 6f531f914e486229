/* The trainer's checkpoints: the file's frame, and a whole run that resumes from its sections. */
#include <sodium.h>
#include <string.h>

#include "tests/fuzz/library.h"
#include "trainer/checkpoint/folder.h"
#include "trainer/checkpoint/format.h"
#include "trainer/model/blas.h"
#include "trainer/trainer.h"

/* As in docs/checkpoints.md. */
enum {
    FILE_BYTES_AT = 16,
    CHECKSUM_BYTES = 16,
    WIRE_BYTES_AT = 24, /* in the counters */
};

enum {
    STEPS = 6,
    STEPS_PER_CHECKPOINT = 3,
};

static const struct folder folder = {.path = "saved"};

static const struct run {
    const struct algorithm *algorithm;
    struct exchange exchange;
} runs[] = {
    {&allreduce_algorithm, {.local_steps = 1}},
    {&allreduce_algorithm,
     {.codec = "int8", .local_steps = 2, .layer_rules.uncompressed_below = 3}},
    {&gossip_algorithm, {.codec = "topk:0.5", .local_steps = 1, .graph = "ring", .method = "auto"}},
    {&gossip_algorithm,
     {.codec = "none", .local_steps = 1, .graph = "ring", .method = "auto", .push_sum = true}},
};

static void start(void)
{
    static const char rows[] = "x,y,label\n1,2,0\n3,4,1\n2,1,0\n4,4,1\n0,1,0\n";
    fuzz_write_file("rows.csv", rows, strlen(rows));
    FUZZ_CHECK(blas_load(&(struct failure){""}) == 0);
}

static void noted(void *context, const char *text)
{
    (void)context;
    fuzz_check_message(text);
}

static void started(void *resumed, const struct train_plan *plan)
{
    FUZZ_CHECK(plan->resumed_steps <= plan->steps);
    *(bool *)resumed = plan->resumed_steps > 0;
}

static void stepped(void *context, uint64_t steps, double loss)
{
    (void)context, (void)loss;
    FUZZ_CHECK(steps <= STEPS);
}

static void epoch_ended(void *context, const struct train_report *report)
{
    (void)context, (void)report;
}

/* Returns whether it went on from a checkpoint, and reached the end. */
static bool resume(const struct run *run)
{
    struct train_settings settings = {
        .data = "rows.csv",
        .model = model_kind_at(0),
        .hidden = {1, {2}},
        .algorithm = run->algorithm,
        .exchange = run->exchange,
        .epochs = STEPS / 2,
        .batch = 2,
        .learning_rate = 0.1,
        .momentum = 0.5,
        .checkpoint = folder.path,
        .checkpoint_steps = STEPS_PER_CHECKPOINT,
        .resume = true,
        .save = "model.safetensors",
        .report = "report.html",
    };
    bool resumed = false;
    struct train_observer observer = {&resumed, noted, started, stepped, epoch_ended, NULL, NULL};
    struct train_outcome outcome;
    if (train(job_of_one(), &settings, &observer, &outcome) == 0)
        return resumed;
    fuzz_check_message(outcome.failure.text);
    return false;
}

/* ---- The frame ---- */

static bool read_file(const uint8_t *data, size_t bytes)
{
    struct checkpoint checkpoint;
    struct failure failure = {""};
    fuzz_write_file("file", data, bytes);
    bool sound = checkpoint_read(&checkpoint, "file", &failure) == 0;
    for (size_t i = 0; sound && i < SECTIONS; i++)
        fuzz_copy((struct fuzz_input){checkpoint.sections[i].data, checkpoint.sections[i].bytes});
    if (sound)
        FUZZ_CHECK(checkpoint_file_bytes(&checkpoint) == bytes);
    else
        fuzz_check_message(failure.text);
    checkpoint_free(&checkpoint);
    return sound;
}

static bool run_file(struct fuzz_input *input)
{
    uint64_t bytes = input->bytes;
    uint8_t *data = fuzz_copy(*input);
    read_file(data, bytes);
    if (bytes < FILE_BYTES_AT + sizeof bytes)
        return false;
    memcpy(data + FILE_BYTES_AT, &bytes, sizeof bytes);
    crypto_generichash(data + bytes - CHECKSUM_BYTES, CHECKSUM_BYTES, data, bytes - CHECKSUM_BYTES,
                       NULL, 0);
    return read_file(data, bytes);
}

static void sow_files(void)
{
    fuzz_clear_folder(folder.path);
    resume(&runs[0]);
    struct fuzz_input file = fuzz_read_file(folder_file(&folder, STEPS, 0).text);
    fuzz_put(file.data, file.bytes - CHECKSUM_BYTES);
    fuzz_put((uint8_t[CHECKSUM_BYTES]){0}, CHECKSUM_BYTES);
    fuzz_end_seed();
}

/* ---- The sections ---- */

static bool run_sections(struct fuzz_input *input)
{
    const struct run *run = &runs[fuzz_number(input, 1) % FUZZ_COUNT(runs)];
    struct checkpoint checkpoint = {.rank = fuzz_number(input, 1)};
    checkpoint.run = fuzz_number(input, 8);
    checkpoint.step = fuzz_number(input, 8);
    checkpoint.previous = fuzz_number(input, 8);
    for (size_t i = 0; i < SECTIONS; i++) {
        struct fuzz_input piece = fuzz_piece(input);
        uint8_t *data = fuzz_copy(piece);
        if (i == SECTION_ALGORITHM)
            seal_states(data, piece.bytes);
        checkpoint.sections[i] = (struct section){data, piece.bytes};
    }
    fuzz_clear_folder(folder.path);
    FUZZ_CHECK(checkpoint_write(&checkpoint, folder_file(&folder, checkpoint.step, 0).text,
                                &(struct failure){""}) == 0);
    return resume(run);
}

static void put_sections(size_t run, const struct checkpoint *checkpoint)
{
    fuzz_put_number(run, 1);
    fuzz_put_number(checkpoint->rank, 1);
    fuzz_put((uint64_t[]){1, checkpoint->step, checkpoint->previous}, 3 * sizeof(uint64_t));
    for (size_t i = 0; i < SECTIONS; i++)
        fuzz_put_piece(checkpoint->sections[i].data, checkpoint->sections[i].bytes);
    fuzz_end_seed();
}

/* Numbers that no run reaches, and that no integer type can hold once they are computed with. */
static void exaggerate(struct checkpoint *checkpoint)
{
    struct section *counters = &checkpoint->sections[SECTION_COUNTERS];
    memset((uint8_t *)counters->data + WIRE_BYTES_AT, 0xff, sizeof(uint64_t));
    struct section *section = &checkpoint->sections[SECTION_HISTORY];
    struct train_report *history = fuzz_copy((struct fuzz_input){section->data, section->bytes});
    history->train_loss = -1.21e308;
    history->test_loss = 0.58e308;
    section->data = history;
}

static void sow_sections(void)
{
    for (size_t run = 0; run < FUZZ_COUNT(runs); run++) {
        fuzz_clear_folder(folder.path);
        resume(&runs[run]);
        for (uint64_t step = STEPS_PER_CHECKPOINT; step <= STEPS; step += STEPS_PER_CHECKPOINT) {
            struct checkpoint checkpoint;
            FUZZ_CHECK(checkpoint_read(&checkpoint, folder_file(&folder, step, 0).text,
                                       &(struct failure){""}) == 0);
            put_sections(run, &checkpoint);
            exaggerate(&checkpoint);
            if (run == 0)
                put_sections(run, &checkpoint);
            checkpoint_free(&checkpoint);
        }
    }
}

const struct fuzz_part fuzz_parts[] = {
    {"file", start, sow_files, run_file},
    {"sections", NULL, sow_sections, run_sections},
    {0},
};
