#include "trainer/output/output.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "trainer/atomic_file.h"

static bool is_same_inode(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static const char *last_part(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* The file need not exist yet. */
static bool is_same_file(const char *a, const char *b)
{
    char first[PATH_MAX], second[PATH_MAX];
    snprintf(first, sizeof first, "%s", a);
    snprintf(second, sizeof second, "%s", b);
    return is_same_inode(a, b) || (strcmp(last_part(a), last_part(b)) == 0 &&
                                   is_same_inode(dirname(first), dirname(second)));
}

static int check_paths_differ(const struct train_settings *settings, struct failure *failure)
{
    enum {
        OUTPUTS = 2,
    };
    const struct {
        const char *option, *path;
    } files[] = {
        {"--save", settings->save},
        {"--report", settings->report},
        {"--data", settings->data},
        {"--graph", graph_file(settings->exchange.graph)},
        {"--partition", settings->partition.path},
        {"--client-settings", settings->federated.client_settings},
    };
    for (size_t i = 0; i < OUTPUTS; i++)
        for (size_t j = i + 1; j < sizeof files / sizeof files[0]; j++)
            if (files[i].path && files[j].path && is_same_file(files[i].path, files[j].path))
                return FAIL(failure, -EINVAL, "%s and %s name the same file, %s; give %s another",
                            files[i].option, files[j].option, files[i].path, files[i].option);
    return 0;
}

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

int outputs_check_alone(const struct job *job)
{
    int result = check_paths_differ(job->settings, job->failure);
    if (result == 0)
        result = try_path(job->settings->save, safetensors_bytes(job), job->failure);
    return result < 0 ? result : try_path(job->settings->report, report_bytes(job), job->failure);
}

int outputs_check(struct job *job)
{
    return job_agree(job, gw_rank(job->comm) == 0 ? outputs_check_alone(job) : 0);
}

/* One file's failure does not cost the other. */
int outputs_write_alone(const struct job *job, const float *parameters)
{
    const struct train_settings *settings = job->settings;
    int reported = settings->report ? report_write(job, settings->report) : 0;
    int saved = settings->save ? safetensors_write(job, parameters, settings->save) : 0;
    return saved < 0 ? saved : reported;
}

int outputs_write(struct job *job)
{
    const struct sgd *sgd = &job->learner.sgd;
    float *mean = sgd->gradient;
    int result = gw_allreduce(job->comm, sgd->parameters, mean, sgd->count, GW_F32, GW_MEAN);
    if (result < 0)
        return failure_from_library(job->failure, result);
    return job_agree(job, gw_rank(job->comm) == 0 ? outputs_write_alone(job, mean) : 0);
}
