#include "trainer/checkpoint/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "trainer/atomic_file.h"
#include "trainer/clock.h"

#define NAME_FORMAT "step-%09" PRIu64 "-rank-%d.ckpt"
#define LOCK_WAIT_SECONDS 3.0

enum {
    LOCK_RETRY_MICROSECONDS = 20000,
    NAME_ROOM = 128,
};

static int cannot_use(const char *path, int error, struct failure *failure)
{
    return FAIL(
        failure, -error,
        "cannot keep checkpoints in %s: %s; give --checkpoint a folder that takes new files", path,
        strerror(error));
}

static int make_folder(const char *path)
{
    if (mkdir(path, 0777) == 0)
        return atomic_file_sync_name(path);
    int error = errno;
    return access(path, F_OK) == 0 ? 0 : error;
}

static int make_folders(const char *path, struct failure *failure)
{
    char part[PATH_MAX - NAME_ROOM];
    size_t length = strlen(path);
    int error = length < sizeof part ? 0 : ENAMETOOLONG;
    for (size_t end = 1; end <= length && !error; end++) {
        if (end < length && path[end] != '/')
            continue;
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        error = make_folder(part);
    }
    return error ? cannot_use(path, error, failure) : 0;
}

/* Each rank locks its own byte of one file. The ranks of a killed run get a moment to end. */
static int take_lock(struct folder *folder, struct failure *failure)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/lock", folder->path);
    folder->lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (folder->lock < 0)
        return cannot_use(folder->path, errno, failure);

    struct flock byte = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = folder->rank, .l_len = 1};
    double deadline = clock_seconds() + LOCK_WAIT_SECONDS;
    /* Any other error means that the file system has no locks, as some clusters' have not. */
    while (fcntl(folder->lock, F_OFD_SETLK, &byte) < 0 && (errno == EAGAIN || errno == EACCES)) {
        if (clock_seconds() > deadline)
            return FAIL(failure, -EBUSY,
                        "another run is keeping its checkpoints in %s right now; end it, or give "
                        "--checkpoint another folder",
                        folder->path);
        usleep(LOCK_RETRY_MICROSECONDS);
    }
    return 0;
}

/* Returns what follows a checkpoint's name at the start of `name`, or NULL if there is none. */
static const char *parse_name(const char *name, uint64_t *step, int *rank)
{
    if (fnmatch("step-[0-9]*-rank-[0-9]*", name, 0) != 0)
        return NULL;
    *step = strtoull(name + strlen("step-"), NULL, 10);
    *rank = (int)(strtoul(strstr(name, "-rank-") + strlen("-rank-"), NULL, 10) & INT_MAX);
    char exact[NAME_ROOM];
    size_t length = (size_t)snprintf(exact, sizeof exact, NAME_FORMAT, *step, *rank);
    bool possible = *step > 0 && *step <= INT64_MAX;
    return possible && strncmp(name, exact, length) == 0 ? name + length : NULL;
}

static int note_file(struct folder *folder, const char *name)
{
    uint64_t step;
    int rank;
    const char *rest = parse_name(name, &step, &rank);
    if (!rest || *rest)
        return 0;
    if (step > folder->newest_step || (step == folder->newest_step && rank < folder->newest_rank)) {
        folder->newest_step = step;
        folder->newest_rank = rank;
    }
    if (rank != folder->rank)
        return 0;
    uint64_t *steps = reallocarray(folder->steps, folder->count + 1, sizeof *steps);
    if (!steps)
        return ENOMEM;
    steps[folder->count++] = step;
    folder->steps = steps;
    return 0;
}

static int list_files(struct folder *folder, struct failure *failure)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return cannot_use(folder->path, errno, failure);
    const struct dirent *entry;
    int error;
    do {
        errno = 0;
        entry = readdir(listing);
        error = entry ? note_file(folder, entry->d_name) : errno;
    } while (entry && !error);
    closedir(listing);
    return error ? cannot_use(folder->path, error, failure) : 0;
}

int folder_open(struct folder *folder, const char *path, int rank, struct failure *failure)
{
    *folder = (struct folder){.path = path, .rank = rank, .lock = -1};
    int result = make_folders(path, failure);
    if (result == 0)
        result = take_lock(folder, failure);
    return result < 0 ? result : list_files(folder, failure);
}

void folder_close(struct folder *folder)
{
    if (folder->path && folder->lock >= 0)
        close(folder->lock);
    free(folder->steps);
    *folder = (struct folder){0};
}

struct path folder_file(const struct folder *folder, uint64_t step, int rank)
{
    const char *slash = folder->path[strlen(folder->path) - 1] == '/' ? "" : "/";
    struct path path;
    snprintf(path.text, sizeof path.text, "%s%s" NAME_FORMAT, folder->path, slash, step, rank);
    return path;
}

uint64_t folder_newest(const struct folder *folder, uint64_t limit)
{
    uint64_t newest = 0;
    for (size_t i = 0; i < folder->count; i++)
        if (folder->steps[i] <= limit && folder->steps[i] > newest)
            newest = folder->steps[i];
    return newest;
}

int folder_remove(const struct folder *folder, uint64_t step, struct failure *failure)
{
    struct path path = folder_file(folder, step, folder->rank);
    if (unlink(path.text) == 0 || errno == ENOENT)
        return 0;
    return cannot_use(folder->path, errno, failure);
}

static off_t place_of_note(const struct folder *folder)
{
    return folder->rank * (off_t)sizeof(uint64_t);
}

void folder_confirm(const struct folder *folder, uint64_t run)
{
    if (pwrite(folder->lock, &run, sizeof run, place_of_note(folder)) == sizeof run)
        (void)fdatasync(folder->lock);
}

bool folder_is_confirmed(const struct folder *folder, uint64_t run)
{
    uint64_t noted;
    return pread(folder->lock, &noted, sizeof noted, place_of_note(folder)) == sizeof noted &&
           noted == run;
}

void folder_remove_temporaries(const struct folder *folder)
{
    DIR *listing = opendir(folder->path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        uint64_t step;
        int rank;
        const char *rest = parse_name(entry->d_name, &step, &rank);
        if (rest && rank == folder->rank && fnmatch(".????????" ATOMIC_FILE_SUFFIX, rest, 0) == 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}
