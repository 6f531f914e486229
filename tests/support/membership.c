#include "tests/support/membership.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/buffer.h"

gw_member_status member_await(struct rank *r, int rank, uint32_t incarnation, gw_rank_state state)
{
    for (uint64_t epoch = gw_members_epoch(r->comm);;) {
        gw_member_status status;
        EQUAL(gw_member(r->comm, rank, &status), 0);
        if (status.incarnation > incarnation ||
            (status.incarnation == incarnation && status.state >= state))
            return status;
        EQUAL(gw_members_next(r->comm, &epoch, GW_DEFAULT_TIMEOUT, &status), 0);
    }
}

static bool is_stopped(const char *stat_path)
{
    char line[256] = "";
    FILE *file = fopen(stat_path, "r");
    if (!file)
        return false;
    bool stopped = fgets(line, sizeof line, file) && strstr(line, ") T ");
    fclose(file);
    return stopped;
}

void await_stopped(struct rank *r, int rank)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat",
             atomic_load(&r->board->seats[rank].pid));
    glob_t threads;
    EQUAL(glob(pattern, 0, NULL, &threads), 0);
    for (size_t i = 0; i < threads.gl_pathc; i++)
        while (!is_stopped(threads.gl_pathv[i]))
            sleep_seconds(0.002);
    globfree(&threads);
}

void leave_together(struct rank *r, int count)
{
    post(r, BOARD_COUNTERS - 1);
    AWAIT(r, BOARD_COUNTERS - 1, (unsigned)count);
}

uint64_t fault_seed(struct rank *r)
{
    const char *given = getenv("FAULT_SEED");
    return given ? strtoull(given, NULL, 10) : digest(0, r->folder, strlen(r->folder));
}

uint64_t fault_draw(struct rank *r, uint64_t what, uint64_t limit)
{
    check_context("FAULT_SEED=%llu", (unsigned long long)fault_seed(r));
    return scramble(scramble(fault_seed(r)) + what) % limit;
}

void fault_note(struct rank *r)
{
    atomic_store(&r->board->seats[r->id].struck_at, (uint64_t)(seconds_now() * 1e6));
}

void known_within(struct rank *r, int victim, double seconds)
{
    double took = seconds_now() - 1e-6 * (double)atomic_load(&r->board->seats[victim].struck_at);
    CHECK_THAT(took < patient(r, seconds), "it took %.2f s", took);
    /* For soak.sh. */
    if (getenv("FAULT_TIMES"))
        fprintf(stderr, "known after %.3f s\n", took);
}
