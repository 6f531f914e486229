/* What a case can use on each rank, whether ranks are processes or threads. */
#ifndef GW_TESTS_SUPPORT_RANK_H
#define GW_TESTS_SUPPORT_RANK_H

#include <gradwire/gradwire.h>
#include <pthread.h>

#include "tests/support/board.h"
#include "tests/support/case.h"
#include "tests/support/check.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

struct rank {
    int id;
    int size;
    int next; /* neighbours in the ring of ranks */
    int previous;
    gw_comm *comm; /* open unless the case OPENS_ITSELF; closed afterwards unless NULL */
    int variant;
    int life;           /* how often rank_restart() has ended this rank */
    const char *driver; /* GW_DRIVER, which may allow several */
    const char *folder; /* shared by the ranks, and removed after the job */
    const char *edges;  /* the path of the case's graph */

    const struct test_case *test;
    struct board *board;
    bool is_thread;
};

/* The main() of a job's processes: be the rank that the launcher chose, or all as threads. */
int rank_run_process(const struct test_case *test, const char *folder);
int rank_run_threads(const struct test_case *test, const char *folder);

/* A new configuration with which this rank can join the job. */
gw_config *rank_config(struct rank *r);
void rank_open(struct rank *r);
void rank_close(struct rank *r);

/* Whether this rank's GW_DRIVER allows that driver. */
bool may_use(const struct rank *r, const char *driver);

/* A size or count divided by the scale, at least 1; seconds multiplied by the patience. */
size_t scaled(const struct rank *r, size_t amount);
double patient(const struct rank *r, double seconds);
/* A count of f32 elements, raised in a job with several lanes so that it is spread over two. */
size_t striped(size_t count);

/* Counters that start at 0, for ranks to signal each other without the library. */
void post(struct rank *r, unsigned counter);
unsigned posted(struct rank *r, unsigned counter);
void rank_await(struct rank *r, unsigned counter, unsigned value);
void rank_meet(struct rank *r);
void rank_agree(struct rank *r, uint64_t value, const char *place);
#define AWAIT(r, counter, value) STEP(rank_await(r, counter, value))
/* A barrier, and a check that all ranks hold one value. Both need every rank alive. */
#define MEET(r) STEP(rank_meet(r))
#define AGREE(r, value) STEP(rank_agree(r, value, HERE(#value)))

/* Be killed by SIGKILL. Only in a SIGNALLED case. */
_Noreturn void rank_die(struct rank *r);
/* The same, and then run the case again in a new process, in which rank_open() rejoins. */
_Noreturn void rank_restart(struct rank *r);
/* Report the case as skipped once it returns. */
void rank_skip(struct rank *r, const char *why);

/* A further thread of a rank. */
struct worker {
    struct rank *rank;
    int index;
    void *shared;
    void (*run)(struct worker *worker);
    pthread_t thread;
};

void worker_start(struct worker *worker, struct rank *r, void (*run)(struct worker *), int index,
                  void *shared);
void worker_join(struct worker *worker);
/* Run `count` workers at once, with indices from 0, and wait for them. */
void workers_run(struct rank *r, void (*run)(struct worker *), int count, void *shared);

#endif
