/*
 * A rank that keeps its links busy and prints each change of the membership, with the time. When
 * the file "shrink" or "shrinkRANK" appears it shrinks, and when "end" does it closes.
 */
#include <errno.h>
#include <gradwire/gradwire.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void check(int result)
{
    if (result < 0) {
        fprintf(stderr, "witness: %s\n", gw_last_error());
        exit(EXIT_FAILURE);
    }
}

static void print_change(const gw_comm *comm, const gw_member_status *member)
{
    static const char *const states[] = {"present", "unreachable", "closed", "silent", "exited"};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    printf("%d finds %d %s in life %u at %lld%06ld\n", gw_rank(comm), member->rank,
           states[member->state], member->incarnation, (long long)now.tv_sec, now.tv_nsec / 1000);
}

/* Sends to the dead fail at once. */
static void chatter(gw_comm *comm)
{
    for (int peer = 0; peer < gw_size(comm); peer++) {
        gw_send(comm, peer, 0, NULL, 0);
        while (gw_probe(comm, peer, 0, 0, NULL) == 0)
            gw_recv(comm, peer, 0, NULL, 0, NULL);
    }
}

static gw_comm *shrink(gw_comm *comm)
{
    gw_comm *survivors;
    int32_t members = 1 << gw_rank(comm);
    if (gw_shrink(comm, &survivors, NULL) == 0)
        printf("%d has agreed on %d members\n", gw_rank(comm), gw_size(survivors));
    if (survivors && gw_allreduce(survivors, &members, &members, 1, GW_I32, GW_SUM) == 0)
        printf("%d has shrunk to %#x\n", gw_rank(comm), members);
    else
        printf("%d has not shrunk: %s\n", gw_rank(comm), gw_last_error());
    return survivors;
}

int main(void)
{
    gw_comm *comm, *survivors = NULL;
    setvbuf(stdout, NULL, _IOLBF, 0);
    check(gw_open(NULL, &comm));
    /* Empty messages alone would leave the pool without pages. It is held until the exit. */
    char *held = gw_alloc(comm, 1);
    check(held ? 0 : -ENOMEM);
    *held = 1;
    chatter(comm);
    chatter(comm);
    gw_barrier(comm);
    printf("%d is ready as process %d\n", gw_rank(comm), getpid());
    char own_cue[32];
    snprintf(own_cue, sizeof own_cue, "shrink%d", gw_rank(comm));
    uint64_t epoch = 0;
    for (bool shrunk = false; access("end", F_OK) != 0; chatter(comm)) {
        gw_member_status member;
        while (gw_members_next(comm, &epoch, 0.02, &member) == 0)
            print_change(comm, &member);
        if (!shrunk && (access("shrink", F_OK) == 0 || access(own_cue, F_OK) == 0)) {
            shrunk = true;
            survivors = shrink(comm);
        }
    }
    check(gw_close(survivors));
    check(gw_close(comm));
    return EXIT_SUCCESS;
}
