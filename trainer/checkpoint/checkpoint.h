/* Saving a job as it goes, and taking it up again. Without --checkpoint these do nothing. */
#ifndef GW_TRAINER_CHECKPOINT_CHECKPOINT_H
#define GW_TRAINER_CHECKPOINT_CHECKPOINT_H

#include <stdbool.h>

#include "trainer/checkpoint/folder.h"

struct job;

struct checkpoints {
    bool stopped;
    struct folder folder;
    uint64_t run;
    uint64_t newest, before; /* the two steps that every rank has, or 0 */
};

/* Collective: claim the folder, resume if asked to, and make sure of room. */
int checkpoints_open(struct job *job);
void checkpoints_close(struct job *job);

/* Save no more: one without every rank's file could not be resumed. */
void checkpoints_stop(struct job *job);

/* The same on every rank. */
bool checkpoint_due(const struct job *job);

/* Collective. */
int checkpoint_if_due(struct job *job);

/* Collective, for checkpoints_open(): restore the newest step that every rank has, if any. */
int checkpoints_resume(struct job *job);

#endif
