#include "trainer/federated/roles.h"

#include "trainer/federated/executor.h"
#include "trainer/federated/server.h"

/* The only collective. It shows up a rank that expects gossip, and would wait for it in vain. */
static int meet(const struct job *job)
{
    if (gw_barrier(job->comm) != -EPROTO)
        return 0;
    return FAIL(job->failure, -EPROTO,
                "rank %d has --algorithm %s, but another has one without a server; give all the "
                "same",
                gw_rank(job->comm), job->settings->algorithm->name);
}

int roles_play(struct job *job)
{
    if (gw_size(job->comm) < 2)
        return FAIL(
            job->failure, -EINVAL,
            "--algorithm %s needs rank 0 as its server; start 2 ranks or more, as with -n 5",
            job->settings->algorithm->name);
    gw_member_status own = {0};
    gw_member(job->comm, gw_rank(job->comm), &own);
    if (own.rank == SERVER_RANK && own.incarnation > 0)
        return FAIL(job->failure, -ESRCH,
                    "the server cannot rejoin, as the model died with it; start the job again");
    int result = own.incarnation == 0 ? meet(job) : 0;
    if (result < 0)
        return result;
    return own.rank == SERVER_RANK ? server_run(job) : executor_run(job);
}
