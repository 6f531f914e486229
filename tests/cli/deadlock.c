/*
 * After an allreduce, rank 0 stays away until the file "end" appears, and the others send large
 * messages round a ring without receiving. They print the outcome, and close with rank 0.
 */
#include <gradwire/gradwire.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void)
{
    static float tensor[100000];
    gw_comm *comm;
    gw_request *request;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (gw_open(NULL, &comm) || gw_allreduce(comm, tensor, tensor, 1000, GW_F32, GW_SUM) ||
        gw_mark(comm, "epoch \"1\"")) {
        fprintf(stderr, "deadlock: %s\n", gw_last_error());
        return EXIT_FAILURE;
    }
    int rank = gw_rank(comm), next = rank % (gw_size(comm) - 1) + 1;
    printf("%d is ready as process %d\n", rank, getpid());
    if (rank > 0 && (gw_isend(comm, next, 7, tensor, sizeof tensor, &request) ||
                     gw_wait(&request, GW_DEFAULT_TIMEOUT, NULL)))
        printf("%d has failed: %s\n", rank, gw_last_error());
    while (access("end", F_OK) != 0)
        usleep(10000);
    return gw_close(comm) ? EXIT_FAILURE : EXIT_SUCCESS;
}
