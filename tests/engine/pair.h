/* A job of two ranks on shm, both in this process. */
#ifndef GW_TESTS_ENGINE_PAIR_H
#define GW_TESTS_ENGINE_PAIR_H

#include <gradwire/gradwire.h>
#include <pthread.h>

struct pair {
    pthread_barrier_t barrier;
    const void *offered[2];
    struct end {
        struct pair *pair;
        int rank;
        gw_comm *comm;
    } ends[2];
};

void open_pair(struct pair *pair);

#endif
