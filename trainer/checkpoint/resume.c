/* Nothing in the folder changes until every rank has found all of its files sound. */
#include <inttypes.h>

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/checkpoint/state.h"

/* What the files tell. Over all ranks, each is the maximum. */
struct survey {
    int64_t run;
    int64_t newest_own;    /* among a rank's own files */
    int64_t once_complete; /* a step that every rank had at some time */
};

static int read_own_file(struct job *job, uint64_t step, struct checkpoint *checkpoint)
{
    const struct folder *folder = &job->checkpoints.folder;
    struct path path = folder_file(folder, step, folder->rank);
    int result = checkpoint_read(checkpoint, path.text, job->failure);
    if (result < 0)
        return result;
    if (checkpoint->step == step && checkpoint->rank == (uint32_t)folder->rank)
        return state_check(job, checkpoint, path.text);
    return FAIL(job->failure, -EINVAL,
                "the checkpoint %s has the wrong name: it holds step %" PRIu64 " of rank %" PRIu32
                ". " CHECKPOINT_REMEDY,
                path.text, checkpoint->step, checkpoint->rank);
}

static int from_another_run(struct job *job, uint64_t step)
{
    const struct folder *folder = &job->checkpoints.folder;
    return FAIL(job->failure, -EINVAL,
                "the checkpoint %s has the same settings as the others, but is from another run. "
                "Nothing was changed; leave only one run's files in the folder",
                folder_file(folder, step, folder->rank).text);
}

static int survey_own_files(struct job *job, struct survey *survey)
{
    const struct folder *folder = &job->checkpoints.folder;
    uint64_t step = folder_newest(folder, INT64_MAX);
    *survey = (struct survey){.newest_own = (int64_t)step};
    int result = 0;
    for (; step > 0 && result == 0; step = folder_newest(folder, step - 1)) {
        struct checkpoint checkpoint;
        result = read_own_file(job, step, &checkpoint);
        if (result == 0 && survey->run && survey->run != (int64_t)checkpoint.run)
            result = from_another_run(job, step);
        survey->run = (int64_t)checkpoint.run;
        if ((int64_t)checkpoint.previous > survey->once_complete)
            survey->once_complete = (int64_t)checkpoint.previous;
        checkpoint_free(&checkpoint);
    }
    if (!survey->once_complete && folder_is_confirmed(folder, (uint64_t)survey->run))
        survey->once_complete = survey->newest_own;
    return result;
}

static int survey_all_files(struct job *job, struct survey *all)
{
    struct survey own;
    int result = job_agree(job, survey_own_files(job, &own));
    if (result < 0)
        return result;
    result = gw_allreduce(job->comm, &own, all, sizeof own / sizeof(int64_t), GW_I64, GW_MAX);
    if (result < 0)
        return failure_from_library(job->failure, result);
    bool stranger = own.newest_own && own.run != all->run;
    return job_agree(job, stranger ? from_another_run(job, (uint64_t)own.newest_own) : 0);
}

/* The proposal only falls, until it is a step that every rank has, or 0. */
static int find_common_step(struct job *job, uint64_t *step)
{
    for (int64_t proposal = INT64_MAX; (uint64_t)proposal != *step;) {
        *step = (uint64_t)proposal;
        proposal = (int64_t)folder_newest(&job->checkpoints.folder, *step);
        int result = gw_allreduce(job->comm, &proposal, &proposal, 1, GW_I64, GW_MIN);
        if (result < 0)
            return failure_from_library(job->failure, result);
    }
    return 0;
}

/* Only a run that was killed during its very first save may leave files but no common step. */
static int check_nothing_is_lost(struct job *job, const struct survey *all)
{
    const struct folder *folder = &job->checkpoints.folder;
    uint64_t complete = (uint64_t)all->once_complete;
    if (folder_newest(folder, complete) != complete)
        return FAIL(job->failure, -ENOENT,
                    "%s is missing, and there is no other step that every rank has. Nothing was "
                    "changed; put the file back, run each rank on the host that has its files, or "
                    "give --checkpoint another folder to start afresh",
                    folder_file(folder, complete, folder->rank).text);
    if ((int64_t)folder->newest_step > all->newest_own)
        return FAIL(job->failure, -ENOENT,
                    "%s is there, but no rank %d of this job sees it. Nothing was changed; start "
                    "as many ranks as before, each on the host that has its files",
                    folder_file(folder, folder->newest_step, folder->newest_rank).text,
                    folder->newest_rank);
    return 0;
}

static int restore(struct job *job, uint64_t step)
{
    struct checkpoints *checkpoints = &job->checkpoints;
    struct path path = folder_file(&checkpoints->folder, step, checkpoints->folder.rank);
    struct checkpoint checkpoint;
    int result = job_agree(job, read_own_file(job, step, &checkpoint));
    if (result == 0)
        result = state_restore(job, &checkpoint, path.text);
    checkpoints->run = checkpoint.run;
    checkpoints->newest = step;
    checkpoints->before = folder_newest(&checkpoints->folder, step - 1);
    checkpoint_free(&checkpoint);
    return result;
}

/* A step that only some ranks saved must not be mixed with the files that are to come. */
static int remove_other_steps(struct job *job)
{
    const struct checkpoints *checkpoints = &job->checkpoints;
    const struct folder *folder = &checkpoints->folder;
    int result = 0;
    for (size_t i = 0; i < folder->count && result == 0; i++)
        if (folder->steps[i] != checkpoints->newest && folder->steps[i] != checkpoints->before)
            result = folder_remove(folder, folder->steps[i], job->failure);
    return result;
}

static void tell(struct job *job, uint64_t step, uint64_t newest)
{
    const char *folder = job->settings->checkpoint;
    if (newest > step)
        job_note(job, "not every rank has the checkpoint of step %" PRIu64 ", so it was removed",
                 newest);
    if (step > 0)
        job_note(job, "resuming after step %" PRIu64 " of %" PRIu64 ", from %s", step,
                 job->plan.steps, folder);
    else
        job_note(job, "there is no checkpoint in %s, so the run starts afresh", folder);
}

int checkpoints_resume(struct job *job)
{
    struct survey all = {0};
    uint64_t step = 0;
    int result = survey_all_files(job, &all);
    if (result == 0)
        result = find_common_step(job, &step);
    if (result == 0)
        result = step > 0 ? restore(job, step) : job_agree(job, check_nothing_is_lost(job, &all));
    if (result == 0)
        result = job_agree(job, remove_other_steps(job));
    if (result == 0 && gw_rank(job->comm) == 0)
        tell(job, step, (uint64_t)all.newest_own);
    return result;
}
