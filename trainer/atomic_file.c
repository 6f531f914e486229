#include "trainer/atomic_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sodium.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int cannot_write(const char *path, int error, struct failure *failure)
{
    bool full = error == ENOSPC || error == EDQUOT;
    return FAIL(failure, -error, "cannot write %s: %s; %s", path, strerror(error),
                full ? "make room there, or choose another disk"
                     : "check that its folder exists and takes new files");
}

int atomic_file_open(struct atomic_file *file, const char *path, struct failure *failure)
{
    *file = (struct atomic_file){.descriptor = -1};
    /* The rename would replace a device or a link, where the user means what is behind it. */
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode))
        return FAIL(failure, -EINVAL, "cannot write %s: it is %s; name a plain file", path,
                    S_ISDIR(old.st_mode) ? "a folder" : "a device or a pipe");
    if (exists && access(path, W_OK) < 0)
        return FAIL(failure, -EACCES, "cannot write %s: it is read-only; name another file", path);
    if (!realpath(path, file->path))
        snprintf(file->path, sizeof file->path, "%s", path);

    if (snprintf(file->temporary, sizeof file->temporary, "%s.%08" PRIx32 ATOMIC_FILE_SUFFIX,
                 file->path, randombytes_random()) >= (int)sizeof file->temporary)
        return cannot_write(path, ENAMETOOLONG, failure);
    file->descriptor = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file->descriptor < 0)
        return cannot_write(path, errno, failure);
    /* Some file systems have no modes. */
    if (exists)
        (void)fchmod(file->descriptor, old.st_mode & ACCESSPERMS);
    return 0;
}

void atomic_file_write(struct atomic_file *file, const void *data, size_t bytes)
{
    for (size_t done = 0; done < bytes && !file->error;) {
        ssize_t written = write(file->descriptor, (const char *)data + done, bytes - done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            file->error = written == 0 ? EIO : errno;
    }
}

int atomic_file_reserve(struct atomic_file *file, uint64_t bytes, struct failure *failure)
{
    int error = posix_fallocate(file->descriptor, 0, (off_t)bytes);
    if (error != ENOSPC && error != EDQUOT && error != EFBIG)
        return 0;
    return FAIL(failure, -error,
                "no room for %" PRIu64 " bytes at %s: %s; make room there, or choose another disk",
                bytes, file->path, strerror(error));
}

int atomic_file_sync_name(const char *path)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    int folder = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == EACCES ? 0 : errno;
    /* EINVAL: this file system does not sync folders. */
    int error = fsync(folder) < 0 && errno != EINVAL ? errno : 0;
    close(folder);
    return error;
}

int atomic_file_commit(struct atomic_file *file, struct failure *failure)
{
    int error = file->error;
    if (!error && fsync(file->descriptor) < 0)
        error = errno;
    if (close(file->descriptor) < 0 && !error)
        error = errno;
    if (!error && rename(file->temporary, file->path) < 0)
        error = errno;
    if (error)
        unlink(file->temporary);
    else
        error = atomic_file_sync_name(file->path);
    return error ? cannot_write(file->path, error, failure) : 0;
}

void atomic_file_abandon(struct atomic_file *file)
{
    close(file->descriptor);
    unlink(file->temporary);
}
