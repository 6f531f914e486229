#include "engine/core/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/core/interrupt.h"

unsigned gw_fork_depth;

static pthread_mutex_t owned_lock = PTHREAD_MUTEX_INITIALIZER;
static bool *owned; /* by descriptor */
static size_t owned_count;

static void before_fork(void)
{
    pthread_mutex_lock(&owned_lock);
}

static void in_parent(void)
{
    pthread_mutex_unlock(&owned_lock);
}

/* A child that kept our sockets open would hide this rank's death from its peers. */
static void in_child(void)
{
    for (size_t fd = 0; fd < owned_count; fd++) {
        if (owned[fd])
            close((int)fd);
        owned[fd] = false;
    }
    gw_fork_depth++;
    pthread_mutex_unlock(&owned_lock);
}

static void watch_forks(void)
{
    pthread_atfork(before_fork, in_parent, in_child);
}

static bool make_room_for(size_t fd)
{
    if (fd < owned_count)
        return true;
    size_t count = 2 * fd + 64;
    bool *grown = realloc(owned, count * sizeof *grown);
    if (!grown)
        return false;
    memset(grown + owned_count, 0, (count - owned_count) * sizeof *grown);
    owned = grown;
    owned_count = count;
    return true;
}

int gw_own_fd(int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (fd < 0)
        return fd;
    int saved = errno;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&owned_lock);
    if (make_room_for((size_t)fd))
        owned[fd] = true;
    pthread_mutex_unlock(&owned_lock);
    errno = saved;
    return fd;
}

void gw_close_fd(int fd)
{
    if (fd < 0)
        return;
    int saved = errno;
    pthread_mutex_lock(&owned_lock);
    if ((size_t)fd < owned_count)
        owned[fd] = false;
    close(fd);
    pthread_mutex_unlock(&owned_lock);
    errno = saved;
}

int gw_fail_system(int error, const char *what)
{
    const char *remedy = "";
    if (error == EMFILE || error == ENFILE)
        remedy = "; raise the limit on open files (ulimit -n)";
    else if (error == EAGAIN)
        remedy = "; raise the limit on processes (ulimit -u)";
    else if (error == ENOMEM)
        remedy = "; free some memory, or raise its limit";
    return gw_fail(-error, "cannot %s: %s%s", what, strerror(error), remedy);
}

int gw_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error)
        return gw_fail_system(error, "start a thread");
    pthread_setname_np(*thread, name);
    return 0;
}

int gw_bell_open(void)
{
    return gw_own_fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
}

void gw_bell_ring(int bell)
{
    eventfd_write(bell, 1);
}

void gw_bell_silence(int bell)
{
    eventfd_t rings;
    eventfd_read(bell, &rings);
}

static const struct timespec *time_until(uint64_t deadline, struct timespec *span)
{
    deadline = gw_sleep_limit(deadline);
    if (deadline == GW_NEVER)
        return NULL;
    uint64_t now = gw_now();
    uint64_t left = deadline > now ? deadline - now : 0;
    *span = (struct timespec){(time_t)(left / GW_SECOND), (long)(left % GW_SECOND)};
    return span;
}

void gw_poll_until(struct pollfd *fds, size_t count, uint64_t deadline)
{
    struct timespec span;
    for (size_t i = 0; i < count; i++)
        fds[i].revents = 0;
    ppoll(fds, count, time_until(deadline, &span), NULL);
}

void gw_futex_wait(atomic_uint *word, unsigned seen, uint64_t deadline)
{
    struct timespec span;
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, time_until(deadline, &span), NULL, 0);
}

void gw_futex_wake_all(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}
