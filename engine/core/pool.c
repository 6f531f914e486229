#include "engine/core/pool.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "engine/core/error.h"
#include "engine/core/list.h"
#include "engine/core/system.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

enum {
    ALIGNMENT = 64,
    HUGE_PAGE = 2 << 20,
    SMALLEST_REGION = 4 << 20,
    LARGEST_GROWTH = 256 << 20,
};

/* Kept outside the regions, which peers can read and forked children can write. */
struct extent {
    uint8_t *start;
    size_t bytes;
    struct gw_pool *pool;
    int node;                      /* a region is on one */
    struct extent *before, *after; /* in the same region */
    struct gw_list vacancy;        /* in no list while allocated */
};

struct gw_pool {
    unsigned references; /* the communicator and each allocation */
    unsigned fork_depth;
    bool huge_pages;
    size_t bytes;
    struct gw_list vacant;
    atomic_uint region_count;
    struct gw_region regions[GW_POOL_REGIONS_MAX];
};

/* One tree for all pools, so that memory can be freed after its communicator is gone. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocated;

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    /* Handlers run last first, and this lock is taken before that of the descriptors. */
    gw_close_fd(gw_bell_open());
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

static int by_start(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t)((const struct extent *)a)->start;
    uintptr_t right = (uintptr_t)((const struct extent *)b)->start;
    return (left > right) - (left < right);
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

/*
 * Mapping reserves huge pages, but a cgroup's limit or a cpuset can still refuse them, and the
 * first touch would then be SIGBUS. Before Linux 5.14 they can be had only from the caller's node.
 */
static bool obtain_huge_pages(int fd, void *base, size_t bytes)
{
    return madvise(base, bytes, MADV_POPULATE_WRITE) == 0 ||
           (errno == EINVAL && fallocate(fd, 0, 0, (off_t)bytes) == 0);
}

static int map_region(struct gw_region *region, size_t bytes, unsigned flags, int node)
{
    int fd = gw_own_fd(memfd_create("gradwire-pool", MFD_CLOEXEC | MFD_ALLOW_SEALING | flags));
    if (fd < 0)
        return errno;
    void *base = MAP_FAILED;
    /* Sealed, so that nobody can make a reader fault by cutting the file short. */
    if (ftruncate(fd, (off_t)bytes) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
        base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (base == MAP_FAILED) {
        gw_close_fd(fd);
        return errno;
    }
    madvise(base, bytes, MADV_HUGEPAGE);
    gw_numa_prefer(base, bytes, node);
    if ((flags & MFD_HUGETLB) && !obtain_huge_pages(fd, base, bytes)) {
        munmap(base, bytes);
        gw_close_fd(fd);
        return ENOMEM;
    }
    /* From Linux 5.1, a peer that is handed the descriptor can then only read. */
    fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE);
    fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL);
    *region = (struct gw_region){.base = base, .bytes = bytes, .fd = fd};
    return 0;
}

static struct extent *grow(struct gw_pool *pool, size_t wanted, int node)
{
    unsigned index = atomic_load_explicit(&pool->region_count, memory_order_relaxed);
    if (index == GW_POOL_REGIONS_MAX) {
        gw_fail(-ENOMEM, "the pool has its %d regions; free memory from gw_alloc",
                GW_POOL_REGIONS_MAX);
        return NULL;
    }
    size_t step = gw_max(SMALLEST_REGION, gw_min(pool->bytes / 2, LARGEST_GROWTH));
    size_t bytes = round_up(gw_max(wanted, step), HUGE_PAGE);
    struct gw_region *region = &pool->regions[index];
    struct extent *extent = malloc(sizeof *extent);
    int error = ENOMEM;
    if (extent && pool->huge_pages)
        error = map_region(region, bytes, MFD_HUGETLB, node);
    if (extent && error)
        error = map_region(region, bytes, 0, node);
    if (error) {
        free(extent);
        gw_fail_system(error, "add a region to the pool");
        return NULL;
    }
    region->index = index;
    pool->bytes += bytes;
    atomic_store_explicit(&pool->region_count, index + 1, memory_order_release);
    *extent = (struct extent){.start = region->base, .bytes = bytes, .pool = pool, .node = node};
    gw_list_append(&pool->vacant, &extent->vacancy);
    return extent;
}

static size_t padding_of(const struct extent *extent, size_t alignment)
{
    return -(uintptr_t)extent->start & (alignment - 1);
}

static struct extent *best_fit(struct gw_pool *pool, size_t bytes, size_t alignment, int node)
{
    struct extent *best = NULL;
    GW_LIST_EACH (at, &pool->vacant) {
        struct extent *extent = GW_CONTAINER(at, struct extent, vacancy);
        if (extent->node == node && extent->bytes >= bytes + padding_of(extent, alignment) &&
            (!best || extent->bytes < best->bytes))
            best = extent;
    }
    return best;
}

/* With no memory for the record, the allocation is just larger than asked. */
static void trim(struct extent *extent, size_t bytes)
{
    struct extent *rest = extent->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (struct extent){.start = extent->start + bytes,
                            .bytes = extent->bytes - bytes,
                            .pool = extent->pool,
                            .node = extent->node,
                            .before = extent,
                            .after = extent->after};
    if (rest->after)
        rest->after->before = rest;
    extent->after = rest;
    extent->bytes = bytes;
    gw_list_append(&extent->pool->vacant, &rest->vacancy);
}

/* The padding stays vacant. NULL when memory has run out. */
static struct extent *skip_padding(struct extent *extent, size_t alignment)
{
    size_t padding = padding_of(extent, alignment);
    if (padding == 0)
        return extent;
    trim(extent, padding);
    if (extent->bytes == padding)
        return extent->after;
    gw_fail_system(ENOMEM, "record an allocation");
    return NULL;
}

static bool is_vacant(const struct extent *extent)
{
    return extent && !gw_list_empty(&extent->vacancy);
}

static void absorb_next(struct extent *extent)
{
    struct extent *next = extent->after;
    extent->bytes += next->bytes;
    extent->after = next->after;
    if (extent->after)
        extent->after->before = extent;
    gw_list_remove(&next->vacancy);
    free(next);
}

static void drop_reference(struct gw_pool *pool)
{
    if (--pool->references > 0)
        return;
    for (struct gw_list *node; (node = gw_list_pop(&pool->vacant));)
        free(GW_CONTAINER(node, struct extent, vacancy));
    for (unsigned i = 0; i < pool->region_count; i++) {
        munmap(pool->regions[i].base, pool->regions[i].bytes);
        gw_close_fd(pool->regions[i].fd);
    }
    free(pool);
}

struct gw_pool *gw_pool_open(bool huge_pages)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    struct gw_pool *pool = calloc(1, sizeof *pool);
    if (!pool) {
        gw_fail_system(ENOMEM, "make the pool");
        return NULL;
    }
    pool->references = 1;
    pool->fork_depth = gw_fork_depth;
    pool->huge_pages = huge_pages;
    gw_list_init(&pool->vacant);
    return pool;
}

void gw_pool_close(struct gw_pool *pool)
{
    take_lock();
    for (unsigned i = 0; i < pool->region_count; i++) {
        gw_close_fd(pool->regions[i].fd);
        pool->regions[i].fd = -1;
    }
    drop_reference(pool);
    drop_lock();
}

/* The kernel grants shared memory of any size, and kills the process when it is touched. */
static bool could_fit_in_memory(size_t bytes)
{
    struct sysinfo host;
    return bytes <= SMALLEST_REGION ||
           (sysinfo(&host) == 0 && bytes / host.mem_unit <= host.totalram + host.totalswap);
}

void *gw_pool_alloc(struct gw_pool *pool, size_t bytes)
{
    return gw_pool_alloc_on(pool, bytes, ALIGNMENT, GW_NO_NODE);
}

void *gw_pool_alloc_on(struct gw_pool *pool, size_t bytes, size_t alignment, int node)
{
    if (!could_fit_in_memory(bytes)) {
        gw_fail(-ENOMEM, "cannot allocate %zu bytes: this host has less memory than that", bytes);
        return NULL;
    }
    bytes = round_up(gw_max(bytes, 1), alignment);
    if (node == GW_NO_NODE)
        node = gw_numa_here();
    void *memory = NULL;
    take_lock();
    struct extent *extent = best_fit(pool, bytes, alignment, node);
    extent = extent ? skip_padding(extent, alignment) : grow(pool, bytes, node);
    if (extent && tsearch(extent, &allocated, by_start)) {
        gw_list_remove(&extent->vacancy);
        trim(extent, bytes);
        pool->references++;
        memory = extent->start;
    } else if (extent) {
        gw_fail_system(ENOMEM, "record an allocation");
    }
    drop_lock();
    return memory;
}

static void vacate(struct extent *extent)
{
    struct gw_pool *pool = extent->pool;
    tdelete(extent, &allocated, by_start);
    gw_list_append(&pool->vacant, &extent->vacancy);
    if (is_vacant(extent->after))
        absorb_next(extent);
    if (is_vacant(extent->before))
        absorb_next(extent->before);
    drop_reference(pool);
}

bool gw_pool_free(void *memory)
{
    take_lock();
    struct extent **found = tfind(&(struct extent){.start = memory}, &allocated, by_start);
    /* What a child inherited stays its parent's. */
    if (found && (*found)->pool->fork_depth == gw_fork_depth)
        vacate(*found);
    drop_lock();
    return found != NULL;
}

const struct gw_region *gw_pool_region(const struct gw_pool *pool, const void *start, size_t bytes)
{
    unsigned count = atomic_load_explicit(&pool->region_count, memory_order_acquire);
    for (unsigned i = 0; i < count; i++)
        if (gw_region_holds(&pool->regions[i], start, bytes))
            return &pool->regions[i];
    return NULL;
}
