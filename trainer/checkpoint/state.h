/* Between a job and the sections of its checkpoint. */
#ifndef GW_TRAINER_CHECKPOINT_STATE_H
#define GW_TRAINER_CHECKPOINT_STATE_H

#include "trainer/checkpoint/format.h"
#include "trainer/job.h"

/* The size of this rank's last file, which is its largest. */
uint64_t state_file_bytes(const struct job *job);

/* The sections point into the job. Call checkpoint_free() whatever it returns. */
int state_capture(const struct job *job, struct checkpoint *checkpoint);

/* Whether the file belongs to a run like this one, and can be restored. */
int state_check(const struct job *job, const struct checkpoint *checkpoint, const char *path);

/* Collective, after state_check(). */
int state_restore(struct job *job, const struct checkpoint *checkpoint, const char *path);

#endif
