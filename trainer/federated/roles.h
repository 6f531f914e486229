/* Training with a server: rank 0 is that, and every other rank an executor of its tasks. */
#ifndef GW_TRAINER_FEDERATED_ROLES_H
#define GW_TRAINER_FEDERATED_ROLES_H

#include "trainer/job.h"

/* train() for an algorithm that has `serve`, with a job that has not been opened. */
int roles_play(struct job *job);

#endif
