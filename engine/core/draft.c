#include "engine/core/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/core/system.h"

struct draft {
    int fd, error;
    unsigned fork_depth;
};

/* A child that is forked meanwhile has a copy of the stream, and flushes it when it exits. */
static ssize_t write_all(void *cookie, const char *data, size_t bytes)
{
    struct draft *draft = cookie;
    for (size_t done = 0; done < bytes && !draft->error && draft->fork_depth == gw_fork_depth;) {
        ssize_t written = write(draft->fd, data + done, bytes - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            draft->error = written == 0 ? -EIO : -errno;
    }
    return (ssize_t)bytes;
}

static int fill(int fd, int (*put)(FILE *file, const void *context), const void *context)
{
    /* Not on this thread's stack, which such a child may use for another. */
    struct draft *draft = malloc(sizeof *draft);
    if (!draft)
        return -ENOMEM;
    *draft = (struct draft){.fd = fd, .fork_depth = gw_fork_depth};
    FILE *file = fopencookie(draft, "w", (cookie_io_functions_t){.write = write_all});
    int error = file ? put(file, context) : -ENOMEM;
    if (file)
        fclose(file);
    error = error ? error : draft->error;
    free(draft);
    /* NFS may report a full disk only when a descriptor is closed. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy >= 0 && close(copy) != 0 && !error ? -errno : error;
}

int gw_replace_file(const char *path, int (*put)(FILE *file, const void *context),
                    const void *context, struct gw_reason *why)
{
    struct stat old;
    if (lstat(path, &old) == 0 && !S_ISREG(old.st_mode))
        return gw_explain(why, -EINVAL, "it is a folder, link, device or pipe");
    /* With another ending, so that whoever collects files by theirs does not take it. */
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, "%.*s.%08" PRIx32 ".tmp", PATH_MAX, path, randombytes_random());
    int fd = gw_own_fd(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    int error = fd < 0 ? -errno : fill(fd, put, context);
    gw_close_fd(fd);
    if (!error && rename(name, path) != 0)
        error = -errno;
    if (error && fd >= 0)
        unlink(name);
    return error ? gw_explain(why, error, "%s", strerror(-error)) : 0;
}
