/* Threads, descriptors and sleeping, as a guest in the caller's process should use them. */
#ifndef GW_ENGINE_CORE_SYSTEM_H
#define GW_ENGINE_CORE_SYSTEM_H

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#define GW_MICROSECOND UINT64_C(1000)
#define GW_MILLISECOND UINT64_C(1000000)
#define GW_SECOND UINT64_C(1000000000)

static inline double gw_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}

static inline uint64_t gw_nanoseconds(double seconds)
{
    return (uint64_t)((seconds < 1e9 ? seconds : 1e9) * 1e9);
}

static inline uint64_t gw_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t gw_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline void gw_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* How many forks lie between the first process and this one. Handles remember it. */
extern unsigned gw_fork_depth;

/* Have a descriptor closed in forked children. Passes -1 through, and leaves errno alone. */
int gw_own_fd(int fd);
void gw_close_fd(int fd);

/* The thread takes none of the program's signals. 0 or -errno, with gw_last_error() set. */
int gw_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* A bell is an eventfd: readable from when it is rung until it is silenced. */
int gw_bell_open(void);
void gw_bell_ring(int bell);
void gw_bell_silence(int bell);

/* These may return early. */
void gw_poll_until(struct pollfd *fds, size_t count, uint64_t deadline);
void gw_futex_wait(atomic_uint *word, unsigned seen, uint64_t deadline);
void gw_futex_wake_all(atomic_uint *word);

/* gw_fail() for the errno of a system call, with a remedy for those that have one. */
int gw_fail_system(int error, const char *what);

#endif
