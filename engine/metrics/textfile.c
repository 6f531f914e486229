#include "engine/metrics/textfile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/config.h"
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

/* 0 or an errno. */
static int write_new(const char *path, const char *text, size_t bytes)
{
    int fd = gw_own_fd(open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (fd < 0)
        return errno;
    int error = 0;
    for (size_t done = 0; done < bytes && !error;) {
        ssize_t written = write(fd, text + done, bytes - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            error = written == 0 ? EIO : errno;
    }
    gw_close_fd(fd);
    return error;
}

static int replace(const char *path, const char *text, size_t bytes)
{
    struct stat old;
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return gw_fail(-EINVAL,
                       "cannot write the metrics to %.400s: it is a folder, link, device or pipe; "
                       "make GW_METRICS_FILE name a plain file",
                       path);
    /* The collector reads only names that end in .prom. */
    char temporary[PATH_MAX + 16];
    snprintf(temporary, sizeof temporary, "%s.%08" PRIx32 ".tmp", path, randombytes_random());
    int error = write_new(temporary, text, bytes);
    if (!error && rename(temporary, path) != 0)
        error = errno;
    if (!error)
        return 0;
    if (error != EEXIST)
        unlink(temporary);
    return gw_fail(-error,
                   "cannot write the metrics to %.400s: %s; check that the folder of "
                   "GW_METRICS_FILE exists, takes new files and has room",
                   path, strerror(error));
}

static int publish(const struct gw_textfile *file, bool is_open)
{
    char *text;
    size_t bytes;
    int error = gw_prometheus_text(file->world, is_open, &text, &bytes);
    if (!error)
        error = replace(file->path, text, bytes);
    free(text);
    return error;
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
