#include "tests/engine/pair.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int trade(void *context, const void *mine, void *all, size_t bytes)
{
    struct end *end = context;
    end->pair->offered[end->rank] = mine;
    pthread_barrier_wait(&end->pair->barrier);
    for (size_t rank = 0; rank < 2; rank++)
        memcpy((char *)all + rank * bytes, end->pair->offered[rank], bytes);
    pthread_barrier_wait(&end->pair->barrier);
    return 0;
}

static void *open_end(void *argument)
{
    struct end *end = argument;
    gw_config *config;
    gw_config_new(&config);
    gw_config_set(config, "GW_RANK", end->rank ? "1" : "0");
    gw_config_set(config, "GW_SIZE", "2");
    char job[32];
    snprintf(job, sizeof job, "pair-%d", getpid());
    gw_config_set(config, "GW_JOB", job);
    gw_config_set(config, "GW_KEY", "frames");
    gw_config_set(config, "GW_DRIVER", "shm");
    gw_config_set(config, "GW_ADDRESS", "127.0.0.1");
    gw_config_set(config, "GW_PEER_TIMEOUT", "200");
    gw_config_set(config, "GW_OP_TIMEOUT", "100");
    gw_config_set_allgather(config, trade, end);
    gw_open(config, &end->comm);
    gw_config_free(config);
    return NULL;
}

void open_pair(struct pair *pair)
{
    *pair = (struct pair){.ends = {{pair, 0, NULL}, {pair, 1, NULL}}};
    pthread_barrier_init(&pair->barrier, NULL, 2);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, open_end, &pair->ends[1]), 0);
    open_end(&pair->ends[0]);
    pthread_join(thread, NULL);
    pthread_barrier_destroy(&pair->barrier);
    assert_true(pair->ends[0].comm && pair->ends[1].comm);
}
