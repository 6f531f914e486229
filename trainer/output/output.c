#include "trainer/output/output.h"

#include "trainer/atomic_file.h"

static int try_path(const char *path, uint64_t bytes, struct failure *failure)
{
    if (!path)
        return 0;
    struct atomic_file file;
    int result = atomic_file_open(&file, path, failure);
    if (result < 0)
        return result;
    result = atomic_file_reserve(&file, bytes, failure);
    atomic_file_abandon(&file);
    return result;
}

int outputs_check(struct job *job)
{
    int result = 0;
    if (gw_rank(job->comm) == 0) {
        result = try_path(job->settings->save, safetensors_bytes(job), job->failure);
        if (result == 0)
            result = try_path(job->settings->report, report_bytes(job), job->failure);
    }
    return job_agree(job, result);
}

/* One file's failure does not cost the other. */
static int write_both(const struct job *job, const float *mean)
{
    const struct train_settings *settings = job->settings;
    int reported = settings->report ? report_write(job, settings->report) : 0;
    int saved = settings->save ? safetensors_write(job, mean, settings->save) : 0;
    return saved < 0 ? saved : reported;
}

int outputs_write(struct job *job)
{
    const struct sgd *sgd = &job->learner.sgd;
    float *mean = sgd->gradient;
    int result = gw_allreduce(job->comm, sgd->parameters, mean, sgd->count, GW_F32, GW_MEAN);
    if (result < 0)
        return failure_from_library(job->failure, result);
    return job_agree(job, gw_rank(job->comm) == 0 ? write_both(job, mean) : 0);
}
