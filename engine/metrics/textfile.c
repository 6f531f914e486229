#include "engine/metrics/textfile.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/core/config.h"
#include "engine/core/draft.h"
#include "engine/metrics/prometheus.h"

struct gw_textfile {
    const gw_comm *world;
    char path[PATH_MAX];
    uint64_t interval;
    bool failing;
    atomic_uint stopping;
    pthread_t thread;
};

/* Absolute, because the program may change its folder. */
static int make_path(struct gw_textfile *file, const char *pattern)
{
    if (file->world->size > 1 && !strstr(pattern, "%r"))
        return gw_fail(-EINVAL,
                       "GW_METRICS_FILE is \"%.200s\", where ranks would overwrite each other; put "
                       "%%r into it for the rank",
                       pattern);
    size_t used = 0, capacity = sizeof file->path;
    if (*pattern != '/') {
        if (!getcwd(file->path, capacity - 1))
            return gw_fail_system(errno, "find the working folder for GW_METRICS_FILE");
        used = strlen(file->path);
        file->path[used++] = '/';
    }
    for (const char *at = pattern; *at && used < capacity; at++) {
        if (at[0] == '%' && at[1] == 'r') {
            used += (size_t)snprintf(file->path + used, capacity - used, "%d", file->world->rank);
            at++;
        } else {
            file->path[used++] = *at;
        }
    }
    return used < capacity ? 0 : gw_fail(-ENAMETOOLONG, "GW_METRICS_FILE is too long; shorten it");
}

static int put_text(FILE *file, const void *text)
{
    fputs(text, file);
    return 0;
}

static int publish(const struct gw_textfile *file, bool is_open)
{
    char *text;
    size_t bytes;
    struct gw_reason why;
    int error = gw_prometheus_text(file->world, is_open, &text, &bytes);
    if (error)
        return error;
    error = gw_replace_file(file->path, put_text, text, &why);
    free(text);
    return error ? gw_fail(error,
                           "cannot write the metrics to %.400s: %s; make GW_METRICS_FILE name a "
                           "plain file in a folder that takes new files and has room",
                           file->path, why.text)
                 : 0;
}

/* A full disk is no reason to stop training, nor to fill the log. */
static void publish_or_warn(struct gw_textfile *file, bool is_open)
{
    bool failed = publish(file, is_open) != 0;
    if (failed && !file->failing)
        gw_log(GW_LOG_WARN, "rank %d %s", file->world->rank, gw_last_error());
    file->failing = failed;
}

static void *run(void *argument)
{
    struct gw_textfile *file = argument;
    for (uint64_t due = gw_now() + file->interval; !atomic_load(&file->stopping);) {
        if (gw_now() < due) {
            gw_futex_wait(&file->stopping, 0, due);
            continue;
        }
        publish_or_warn(file, true);
        due = gw_now() + file->interval;
    }
    publish_or_warn(file, false);
    return NULL;
}

int gw_textfile_start(gw_comm *world)
{
    const char *pattern = gw_config_text(world->settings, "GW_METRICS_FILE");
    if (!*pattern)
        return 0;
    struct gw_textfile *file = calloc(1, sizeof *file);
    if (!file)
        return gw_fail_system(ENOMEM, "open a communicator");
    file->world = world;
    file->interval = gw_nanoseconds(gw_config_number(world->settings, "GW_METRICS_INTERVAL"));
    int error = make_path(file, pattern);
    if (!error)
        error = publish(file, true);
    if (!error)
        error = gw_thread_start(&file->thread, "gw-metrics", run, file);
    if (error)
        free(file);
    else
        world->textfile = file;
    return error;
}

void gw_textfile_stop(gw_comm *world)
{
    struct gw_textfile *file = world->textfile;
    if (!file)
        return;
    atomic_store(&file->stopping, 1);
    gw_futex_wake_all(&file->stopping);
    pthread_join(file->thread, NULL);
    free(file);
}
