#include "trainer/checkpoint/checkpoint.h"

#include <inttypes.h>
#include <sodium.h>

#include "trainer/atomic_file.h"
#include "trainer/checkpoint/state.h"

enum {
    FILES_WHILE_SAVING = 3,
};

static int claim_folder(struct job *job)
{
    struct folder *folder = &job->checkpoints.folder;
    uint64_t bytes = state_file_bytes(job);
    if (bytes > CHECKPOINT_BYTES_MAX)
        return FAIL(job->failure, -EFBIG,
                    "a checkpoint would take %" PRIu64 " bytes for each rank, over the limit of "
                    "%d GiB; use a smaller model",
                    bytes, CHECKPOINT_GIB_MAX);
    int result = folder_open(folder, job->settings->checkpoint, gw_rank(job->comm), job->failure);
    if (result < 0 || job->settings->resume || !folder->newest_step)
        return result;
    return FAIL(job->failure, -EEXIST,
                "%s is there from an earlier run; add --resume to go on with that run, or give "
                "--checkpoint another folder",
                folder_file(folder, folder->newest_step, folder->newest_rank).text);
}

static int name_the_run(struct job *job)
{
    uint64_t *run = &job->checkpoints.run;
    randombytes_buf(run, sizeof *run);
    *run = *run >> 1 | 1;
    return failure_from_library(job->failure, gw_broadcast(job->comm, run, 1, GW_I64, 0));
}

static uint64_t interval(const struct job *job)
{
    uint64_t steps = job->settings->checkpoint_steps;
    return steps ? steps : job->plan.steps_per_epoch;
}

/* How many more files than now this rank will have at once. */
static uint64_t files_to_come(const struct job *job)
{
    const struct checkpoints *checkpoints = &job->checkpoints;
    uint64_t saves = (job->plan.steps - 1) / interval(job) - job->steps / interval(job) + 1;
    uint64_t room = FILES_WHILE_SAVING - !!checkpoints->newest - !!checkpoints->before;
    return saves < room ? saves : room;
}

/* The ranks hold their room at the same time, since they may share a disk. */
static int try_the_disk(struct job *job)
{
    const struct folder *folder = &job->checkpoints.folder;
    struct path path = folder_file(folder, job->plan.steps, folder->rank);
    struct atomic_file file;
    int opened = atomic_file_open(&file, path.text, job->failure);
    /* After this, every rank has removed its temporary files. */
    int result = job_agree(job, opened);
    uint64_t bytes = files_to_come(job) * state_file_bytes(job);
    if (result == 0)
        result = job_agree(job, atomic_file_reserve(&file, bytes, job->failure));
    if (opened == 0)
        atomic_file_abandon(&file);
    return result;
}

int checkpoints_open(struct job *job)
{
    if (!job->settings->checkpoint)
        return 0;
    int result = job_agree(job, claim_folder(job));
    if (result == 0)
        result = name_the_run(job);
    if (result == 0 && job->settings->resume)
        result = checkpoints_resume(job);
    if (result < 0)
        return result;
    folder_remove_temporaries(&job->checkpoints.folder);
    return job->steps < job->plan.steps ? try_the_disk(job) : 0;
}

void checkpoints_close(struct job *job)
{
    folder_close(&job->checkpoints.folder);
}

void checkpoints_stop(struct job *job)
{
    if (job->settings->checkpoint && !job->checkpoints.stopped && job_is_speaker(job))
        job_note(job, "no more checkpoints are saved, since a rank was lost; the last one stays");
    job->checkpoints.stopped = true;
}

bool checkpoint_due(const struct job *job)
{
    if (!job->settings->checkpoint || job->checkpoints.stopped || job->learner.in_flight > 0)
        return false;
    return job->steps == job->plan.steps ||
           job->steps / interval(job) > job->checkpoints.newest / interval(job);
}

static int write_own_file(struct job *job)
{
    const struct checkpoints *checkpoints = &job->checkpoints;
    struct path path = folder_file(&checkpoints->folder, job->steps, checkpoints->folder.rank);
    struct checkpoint checkpoint;
    int result = state_capture(job, &checkpoint);
    checkpoint.run = checkpoints->run;
    checkpoint.previous = checkpoints->newest;
    if (result == 0)
        result = checkpoint_write(&checkpoint, path.text, job->failure);
    checkpoint_free(&checkpoint);
    if (result == 0 || !checkpoints->newest)
        return result;
    struct failure cause = *job->failure;
    return FAIL(job->failure, result, "%s. Then --resume goes on from step %" PRIu64, cause.text,
                checkpoints->newest);
}

int checkpoint_if_due(struct job *job)
{
    if (!checkpoint_due(job))
        return 0;
    int result = job_agree(job, write_own_file(job));
    if (result == -ECONNRESET && job->team.survives) {
        checkpoints_stop(job);
        return 0;
    }
    if (result < 0)
        return result;

    struct checkpoints *checkpoints = &job->checkpoints;
    if (!checkpoints->newest)
        folder_confirm(&checkpoints->folder, checkpoints->run);
    struct failure leftover;
    if (checkpoints->before && folder_remove(&checkpoints->folder, checkpoints->before, &leftover))
        job_note(job, "an old checkpoint stays: %s", leftover.text);
    checkpoints->before = checkpoints->newest;
    checkpoints->newest = job->steps;
    return 0;
}
