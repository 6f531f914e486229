/* The folder of checkpoints, as one rank sees it. A rank only ever changes its own files. */
#ifndef GW_TRAINER_CHECKPOINT_FOLDER_H
#define GW_TRAINER_CHECKPOINT_FOLDER_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "trainer/failure.h"

struct folder {
    const char *path; /* NULL until it is open */
    int rank;
    int lock;
    /* What it held when it was opened: */
    uint64_t *steps; /* of this rank's checkpoints */
    size_t count;
    uint64_t newest_step; /* of any rank's; 0 if there was none */
    int newest_rank;
};

struct path {
    char text[PATH_MAX];
};

/*
 * Make the folder if need be, keep other runs out of this rank's files, and list it. Call
 * folder_close() whatever it returns.
 */
int folder_open(struct folder *folder, const char *path, int rank, struct failure *failure);
void folder_close(struct folder *folder);

struct path folder_file(const struct folder *folder, uint64_t step, int rank);

/* The newest of `steps` that is at most `limit`, or 0. */
uint64_t folder_newest(const struct folder *folder, uint64_t limit);

int folder_remove(const struct folder *folder, uint64_t step, struct failure *failure);

/*
 * Note that every rank has had a checkpoint of `run`, which a run's first files cannot tell. The
 * note lies in the lock file, and may get lost.
 */
void folder_confirm(const struct folder *folder, uint64_t run);
bool folder_is_confirmed(const struct folder *folder, uint64_t run);

/* Remove what this rank left half written when it was killed. */
void folder_remove_temporaries(const struct folder *folder);

#endif
