/* Writes a file so that, whenever the process or the host stops, it is whole or as it was before.
 */
#ifndef GW_TRAINER_ATOMIC_FILE_H
#define GW_TRAINER_ATOMIC_FILE_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "trainer/failure.h"

/* Until it is committed, the file's name is followed by a random number and this. */
#define ATOMIC_FILE_SUFFIX ".tmp"

struct atomic_file {
    int descriptor;
    int error; /* the errno of the first call that failed */
    char path[PATH_MAX], temporary[PATH_MAX];
};

/* After a success, end with atomic_file_commit() or atomic_file_abandon(). */
int atomic_file_open(struct atomic_file *file, const char *path, struct failure *failure);

/* A failure is kept for atomic_file_commit(). */
void atomic_file_write(struct atomic_file *file, const void *data, size_t bytes);

/* Take room on the disk, to learn whether there is any. */
int atomic_file_reserve(struct atomic_file *file, uint64_t bytes, struct failure *failure);

int atomic_file_commit(struct atomic_file *file, struct failure *failure);
void atomic_file_abandon(struct atomic_file *file);

/* Make the name `path` itself outlast a crash of the host. Returns 0 or an errno. */
int atomic_file_sync_name(const char *path);

#endif
