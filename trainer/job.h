/* One rank's state during train(), shared by the files that set it up, step it and measure it. */
#ifndef GW_TRAINER_JOB_H
#define GW_TRAINER_JOB_H

#include "trainer/checkpoint/checkpoint.h"
#include "trainer/data/dataset.h"
#include "trainer/facts.h"
#include "trainer/trainer.h"

/* Sums on this rank, for the report. */
struct tally {
    double loss; /* in this epoch */
    double samples;
    double seconds; /* since the start */
    uint64_t wire_bytes;
};

/* The ranks that are still training, or again. */
struct team {
    bool survives;    /* it goes on when one dies */
    bool is_newcomer; /* this rank has rejoined, and has no model yet */
    bool has_changed; /* since the last meeting */
    uint64_t roster;  /* a hash of the ranks and their lives */
    uint64_t round;   /* at which newcomers start */
    int last_lost;    /* the neighbour that this rank named last, or -1 */
};

struct job {
    gw_comm *comm; /* of the team. The learner has that of the whole job */
    struct team team;
    const struct train_settings *settings;
    const struct train_observer *observer;
    struct train_outcome *outcome;
    struct failure *failure;
    struct train_plan plan;
    struct facts facts;

    struct dataset data;
    struct model *model;
    struct learner learner;
    float *inputs; /* of one batch */
    uint8_t *labels;

    uint32_t *order; /* of this rank's training samples, in the present pass over them */
    size_t position;
    struct random shuffler;

    uint64_t steps;       /* done so far */
    uint64_t diverged_at; /* the first step that met a NaN or an infinity here, from 1; or 0 */
    struct tally tally;
    struct train_report *history; /* with room for every epoch */
    uint64_t epochs;              /* ended so far */
    struct checkpoints checkpoints;
};

/* Collective. Call job_close() whatever it returns. */
int job_open(struct job *job);
void job_close(struct job *job);

void job_gather_facts(struct job *job);

/* Collective. It fails only on the ranks that differ. */
int job_compare_with_first_rank(struct job *job);

/* Tell the observer something that is no failure. */
__attribute__((format(printf, 2, 3))) void job_note(const struct job *job, const char *format, ...);

/* Collective: if any rank's `result` is a failure, give every rank that of the lowest such rank. */
int job_agree(struct job *job, int result);

/*
 * Collective: run `work`, whose collectives are on job->comm. In a team that survives, run it again
 * until the same ranks have all got through it. A newcomer gets the steps and the model first.
 */
int job_meet(struct job *job, int (*work)(struct job *job));

/* Whether this rank speaks for the team. */
bool job_is_speaker(const struct job *job);

/* Collective: fill in the report for the epoch that has just ended. Overwrites the gradient. */
int job_measure(struct job *job, struct train_report *report);

/* Collective: hash the parameters of all ranks into the outcome. */
int job_hash_parameters(struct job *job);

/* The path in the name of a graph, or NULL if it has none or is NULL itself. */
const char *graph_file(const char *graph);

#endif
