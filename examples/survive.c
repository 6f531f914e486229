/*
 * Count steps with collectives, while ranks die and come back. Kill some, and watch.
 *
 *   cc survive.c -o survive $(pkg-config --cflags --libs gradwire)
 *   gradwire run -n 4 --keep-going --restarts 2 -- ./survive 1000
 */
#include <errno.h>
#include <gradwire/gradwire.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "survive: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

/* A rank that has just rejoined finds itself here too. */
static bool somebody_is_back(const gw_comm *job, uint64_t *epoch)
{
    bool back = false;
    for (gw_member_status member; gw_members_next(job, epoch, 0, &member) == 0;)
        back |= member.state == GW_RANK_PRESENT;
    return back;
}

static gw_comm *regroup(gw_comm *job, gw_comm *team)
{
    gw_comm *survivors;
    check(gw_shrink(team, &survivors, NULL));
    if (team != job)
        check(gw_close(team));
    printf("rank %d goes on as one of %d\n", gw_rank(job), gw_size(survivors));
    fflush(stdout);
    return survivors;
}

int main(int argc, char **argv)
{
    int64_t steps = argc > 1 ? strtol(argv[1], NULL, 10) : 1000, step = 0;
    gw_comm *job;
    check(gw_open(NULL, &job));
    printf("rank %d has joined\n", gw_rank(job));
    fflush(stdout);

    gw_comm *team = job;
    uint64_t epoch = 0;
    while (step < steps) {
        usleep(10000); /* the work */
        /* The furthest rank sets the pace, which also brings a restarted one up to date. */
        int64_t next = step + 1;
        int result = somebody_is_back(job, &epoch)
                         ? -ECONNRESET
                         : gw_allreduce(team, &next, &next, 1, GW_I64, GW_MAX);
        if (result == -ECONNRESET) {
            team = regroup(job, team);
            continue;
        }
        check(result);
        step = next;
    }
    printf("rank %d has done %lld steps\n", gw_rank(job), (long long)step);

    if (team != job)
        check(gw_close(team));
    check(gw_close(job));
    return EXIT_SUCCESS;
}
