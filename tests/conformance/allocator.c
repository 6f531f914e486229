#include "tests/conformance/allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

#include <linux/prctl.h>

#define INTERPOSED __attribute__((visibility("default")))

static atomic_bool counting;
static _Atomic uint64_t calls;

static void count(void)
{
    if (!atomic_load_explicit(&counting, memory_order_relaxed))
        return;
    char thread[16] = "";
    syscall(SYS_prctl, PR_GET_NAME, thread);
    /* DPDK's is "eal-intr-thread" or "dpdk-intr", and each of its alarms is allocated. */
    if (strcmp(thread, "gw-control") != 0 && !strstr(thread, "-intr"))
        atomic_fetch_add_explicit(&calls, 1, memory_order_relaxed);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t),
                                              void (*)(const volatile void *));

static void after_malloc(const volatile void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
    count();
}

static void before_free(const volatile void *memory)
{
    (void)memory;
}

#ifdef __SANITIZE_THREAD__
/* TSan calls no hook for this one. */
INTERPOSED int posix_memalign(void **memory, size_t alignment, size_t bytes);

int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    count();
    __typeof__(posix_memalign) *next = (__typeof__(next))dlsym(RTLD_NEXT, "posix_memalign");
    return next(memory, alignment, bytes);
}
#endif

static void start(void)
{
    __sanitizer_install_malloc_and_free_hooks(after_malloc, before_free);
    atomic_store(&counting, true);
}

#else

void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t items, size_t bytes);
void *__libc_realloc(void *memory, size_t bytes);
void *__libc_memalign(size_t alignment, size_t bytes);
INTERPOSED void *malloc(size_t bytes);
INTERPOSED void *calloc(size_t items, size_t bytes);
INTERPOSED void *realloc(void *memory, size_t bytes);
INTERPOSED void *aligned_alloc(size_t alignment, size_t bytes);
INTERPOSED int posix_memalign(void **memory, size_t alignment, size_t bytes);

void *malloc(size_t bytes)
{
    count();
    return __libc_malloc(bytes);
}

void *calloc(size_t items, size_t bytes)
{
    count();
    return __libc_calloc(items, bytes);
}

void *realloc(void *memory, size_t bytes)
{
    count();
    return __libc_realloc(memory, bytes);
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    count();
    return __libc_memalign(alignment, bytes);
}

int posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    void *aligned = aligned_alloc(alignment, bytes);
    if (aligned)
        *memory = aligned;
    return aligned ? 0 : ENOMEM;
}

static void start(void)
{
    atomic_store(&counting, true);
}

#endif
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The name under which code with 64-bit file offsets calls mmap. */
INTERPOSED void *mmap64(void *place, size_t bytes, int protection, int flags, int fd, off_t offset);

void *mmap64(void *place, size_t bytes, int protection, int flags, int fd, off_t offset)
{
    count();
    __typeof__(mmap64) *next = (__typeof__(next))dlsym(RTLD_NEXT, "mmap64");
    return next(place, bytes, protection, flags, fd, offset);
}

uint64_t allocator_calls(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    return atomic_load(&calls);
}
