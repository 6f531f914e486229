/* The files that a finished run leaves. Rank 0 writes them, so only its flags count. */
#ifndef GW_TRAINER_OUTPUT_OUTPUT_H
#define GW_TRAINER_OUTPUT_OUTPUT_H

#include "trainer/job.h"

/* Collective, before training: find out whether they can be written. */
int outputs_check(struct job *job);

/* Collective. Overwrites the gradient. */
int outputs_write(struct job *job);

/* The same two for a server, which needs no other rank. */
int outputs_check_alone(const struct job *job);
int outputs_write_alone(const struct job *job, const float *parameters);

/* A little more than safetensors_write() takes. */
uint64_t safetensors_bytes(const struct job *job);
int safetensors_write(const struct job *job, const float *parameters, const char *path);

/* A little more than report_write() takes. */
uint64_t report_bytes(const struct job *job);
int report_write(const struct job *job, const char *path);

#endif
