/* Rank 0 as a server: what the algorithms that have one share. */
#ifndef GW_TRAINER_FEDERATED_SERVER_H
#define GW_TRAINER_FEDERATED_SERVER_H

#include "trainer/federated/clients.h"
#include "trainer/job.h"

enum {
    /* One to work on and one to follow. This bounds the server's memory, and no send waits. */
    TASKS_PER_EXECUTOR = 2,
};

enum executor_state {
    EXECUTOR_EXPECTED,
    EXECUTOR_LATE, /* it has not joined the job yet */
    EXECUTOR_LOADING,
    EXECUTOR_READY,
    EXECUTOR_GONE,
};

/* What the server knows of one life of an executor. */
struct executor_record {
    enum executor_state state;
    uint64_t model_version; /* that it has */
    uint64_t run;           /* of adaptive tau, that it has been told of */
    bool is_behind;         /* it gets no task until it has answered those it has */
    unsigned task_count;
    struct task_record {
        uint64_t work, round;
        size_t index;
        bool is_update;
    } tasks[TASKS_PER_EXECUTOR];
};

struct server {
    struct job *job; /* with the data's labels and the model, but no learner beside its layers */
    gw_inbox *inbox;
    gw_outbox *outbox;
    gw_coder *decoder;
    struct clients clients;

    int ranks, first_late;
    struct executor_record *executors; /* by rank */
    int turn;                          /* the rank that got the last task */
    double deserted_at;                /* when an executor last went */
    uint64_t work;                     /* counts the calls of server_dispatch() */

    float *parameters;
    uint64_t model_version; /* raise it when they change */

    /* Of the present run: */
    uint64_t round;
    struct task_counts updates, reported_updates;
    uint64_t wire_bytes_before, wire_bytes;
    double seconds, waiting; /* in rounds, and of that for answers */
    size_t history_room;
};

/* Run the algorithm's serve(), and shut the executors down. */
int server_run(struct job *job);

/* ---- For an algorithm, in this order ---- */

/* Deal the samples to `count` clients, or with 0 to the usual number. */
int server_deal(struct server *server, size_t count, bool in_turn);

/* Announce the plan, and wait as server_await() does. */
int server_start(struct server *server, uint64_t wanted);

/* Start from the first weights. */
void server_begin_run(struct server *server);

/* A report with the common fields, for the round that has just ended and `began` at that time. */
struct round_report server_end_round(struct server *server, double began);

/* Test the model first, if report->tested says so. */
int server_report_round(struct server *server, struct round_report *report);

/* Score the model, write the outputs, and fill in and show the report. */
int server_end_run(struct server *server, struct run_report *report);

/* ---- Tasks ---- */

enum answer_verdict {
    ANSWER_COUNTS,
    ANSWER_REJECTED,
};

/* Tasks on the present model. If an executor goes, others get its tasks. */
struct work {
    size_t count;
    size_t wanted; /* it ends as soon as so many answers count */
    /* Seconds from giving out the first task, or 0. Updates then end; other tasks are repeated. */
    double deadline;
    bool are_updates;
    bool pinned; /* task i is for rank i + 1 alone, and is dropped without that */

    void *context;
    /* Fill in the task's event, which goes to `rank`. */
    int (*describe)(void *context, size_t index, int rank, struct event *task);
    /* Returns a verdict, or a failure. To keep the delivery, copy it and zero it. */
    int (*take)(void *context, size_t index, gw_delivery *answer);

    /* Set by server_dispatch(): */
    size_t counted;
    bool timed_out;
};

/* An answer that comes after this has returned is dropped. */
int server_dispatch(struct server *server, struct work *work);

/*
 * Until `wanted` executors are ready, or all that have not gone; and at least one. With 0, for all
 * but those that are late.
 */
int server_await(struct server *server, uint64_t wanted);

int server_count(const struct server *server, enum executor_state state);
int server_send(const struct server *server, int rank, const struct event *event);
int server_send_setup(const struct server *server, int rank);

/* The model's mean loss and accuracy over all these samples. */
int server_evaluate(struct server *server, const struct samples *samples, struct score *mean);

/* The failure for a model that has overflowed. */
int server_diverged(const struct server *server);

#endif
