/*
 * Pass a greeting around a ring of ranks, then add up a number from each.
 *
 *   cc messages.c -o messages $(pkg-config --cflags --libs gradwire)
 *   gradwire run -n 4 -- ./messages
 */
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    GREETING_TAG = 1
};

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "messages: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    gw_comm *comm;
    check(gw_open(NULL, &comm)); /* rank, size and driver come from the environment */
    int rank = gw_rank(comm);
    int size = gw_size(comm);

    /* Every rank sends first. With gw_isend() that cannot deadlock, however long the message. */
    char out[64];
    int length = snprintf(out, sizeof out, "hello from rank %d", rank);
    gw_request *sending;
    check(gw_isend(comm, (rank + 1) % size, GREETING_TAG, out, (size_t)length, &sending));

    char in[64];
    gw_status status;
    check(gw_recv(comm, (rank + size - 1) % size, GREETING_TAG, in, sizeof in, &status));
    check(gw_wait(&sending, GW_DEFAULT_TIMEOUT, NULL));
    printf("rank %d got \"%.*s\"\n", rank, (int)status.bytes, in);

    int32_t sum = rank;
    check(gw_allreduce(comm, &sum, &sum, 1, GW_I32, GW_SUM));
    if (rank == 0)
        printf("the ranks add up to %d\n", (int)sum);

    check(gw_close(comm));
    return EXIT_SUCCESS;
}
