#include "tests/support/board.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* All processes run one executable, so a literal lies at the same distance from this in each. */
static const char no_step[] = "not started";

struct board *board_map(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/board", folder);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    void *board = MAP_FAILED;
    if (ftruncate(fd, sizeof(struct board)) == 0)
        board = mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    return board == MAP_FAILED ? NULL : board;
}

void board_unmap(struct board *board)
{
    munmap(board, sizeof *board);
}

unsigned counter_raise(atomic_uint *counter)
{
    unsigned earlier = atomic_fetch_add(counter, 1);
    syscall(SYS_futex, counter, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    return earlier;
}

void counter_await(atomic_uint *counter, unsigned value)
{
    for (unsigned seen = atomic_load(counter); seen < value; seen = atomic_load(counter))
        syscall(SYS_futex, counter, FUTEX_WAIT, seen, NULL, NULL, 0);
}

void board_set_step(struct board_seat *seat, const char *step)
{
    /* Relaxed, or every check would order threads and hide races from the sanitizer. */
    atomic_store_explicit(&seat->step, (intptr_t)step - (intptr_t)no_step, memory_order_relaxed);
}

const char *board_step(struct board_seat *seat)
{
    return (const char *)((intptr_t)no_step + atomic_load(&seat->step));
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void sleep_seconds(double seconds)
{
    struct timespec left = {.tv_sec = (time_t)seconds};
    left.tv_nsec = (long)((seconds - (double)left.tv_sec) * 1e9);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}
