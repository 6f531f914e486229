/*
 * Ranks agree on the mean of their vectors by talking to two neighbours only, at a byte a value.
 * In decentralized training the vector is the model, and a gradient step precedes each round.
 *
 *   cc average.c -o average $(pkg-config --cflags --libs gradwire)
 *   gradwire run -n 4 -- ./average
 */
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 1000000,
    ROUNDS = 30
};

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "average: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    gw_comm *comm;
    check(gw_open(NULL, &comm));
    int rank = gw_rank(comm);

    /* Any memory works. The pool's can travel without a staging copy. */
    float *x = gw_alloc(comm, COUNT * sizeof *x);
    check(x ? 0 : -1);
    for (size_t i = 0; i < COUNT; i++)
        x[i] = (float)rank;

    gw_gossip *gossip;
    check(gw_gossip_open(comm, "ring", "int8", COUNT, GW_F32, &gossip));
    for (int round = 0; round < ROUNDS; round++)
        check(gw_gossip_average(gossip, x));
    printf("rank %d went from %d to %.2f\n", rank, rank, x[COUNT - 1]);

    gw_gossip_close(gossip);
    gw_free(comm, x);
    check(gw_close(comm));
    return EXIT_SUCCESS;
}
