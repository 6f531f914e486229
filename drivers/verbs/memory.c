#include "drivers/verbs/memory.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "drivers/verbs/device.h"

#define RETRY_REGISTRATION_NS 1000000000U

/* Before Linux 5.12 a fork could move private pages away from under the NIC. */
void gw_verbs_prepare_for_fork(const struct gw_device_config *config)
{
    /* Ranks may be threads, and ibv_fork_init takes no lock. */
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    bool too_late = ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0;
    pthread_mutex_unlock(&lock);
    if (too_late)
        config->log(GW_LOG_WARN, "verbs: the process used RDMA before gradwire did, so on this "
                                 "kernel it must not fork; set RDMAV_FORK_SAFE=1 if it does");
}

/* On such a kernel children lose each registered page, with whatever else lies in it. */
static bool would_break_children(const struct gw_region *region)
{
    return ((uintptr_t)region->base | region->bytes) % (size_t)getpagesize() != 0 &&
           ibv_is_fork_initialized() == IBV_FORK_ENABLED;
}

/* Relaxed ordering is safe: nothing is read before a completion, and no two writes overlap. */
static struct ibv_mr *pin(struct gw_verbs_device *device, const struct gw_region *region,
                          enum gw_verbs_rights rights)
{
    unsigned access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING |
                      (rights == GW_VERBS_EXPOSED ? IBV_ACCESS_REMOTE_WRITE : 0);
    errno = EINVAL;
    if (would_break_children(region))
        return NULL;
    gw_count_allocation(device->config->allocations);
    struct ibv_mr *mr = ibv_reg_mr(device->pd, region->base, region->bytes, access);
    /* The pool's pages are shared and never move, so children may keep them. */
    if (mr && region->fd >= 0 && ibv_is_fork_initialized() == IBV_FORK_ENABLED)
        madvise(region->base, region->bytes, MADV_DOFORK);
    return mr;
}

static void explain(const struct gw_verbs_device *device, const struct gw_region *region, int error,
                    struct gw_reason *why)
{
    struct gw_reason what;
    gw_explain(&what, 0, "register %zu KiB more", region->bytes / 1024);
    if (would_break_children(region))
        gw_explain(why, 0,
                   "this kernel hides registered pages from forked children, and the range at %p "
                   "shares a page with other data; give gw_register whole pages, or use gw_alloc",
                   (void *)region->base);
    else if (error == EFAULT)
        gw_explain(why, 0, "%s cannot pin the range at %p; register only writable host memory",
                   device->name, (void *)region->base);
    else
        gw_verbs_refused(device, what.text, error, why);
}

struct ibv_mr *gw_verbs_register(struct gw_verbs_device *device, const struct gw_region *region,
                                 enum gw_verbs_rights rights, struct gw_reason *why)
{
    struct gw_verbs_memory *memory = &device->memory;
    struct gw_verbs_pin *pins = memory->pins[region->index], *wanted = &pins[rights];
    pthread_mutex_lock(&memory->lock);
    /* Locked memory is counted for each registration, so an exposed one serves both purposes. */
    struct ibv_mr *mr = wanted->mr ? wanted->mr : pins[GW_VERBS_EXPOSED].mr;
    if (!mr && (why || gw_now() >= wanted->retry_at)) {
        mr = pin(device, region, rights);
        wanted->refusal = mr ? 0 : errno ? errno : EIO;
        wanted->retry_at = gw_now() + RETRY_REGISTRATION_NS;
    }
    atomic_store_explicit(&wanted->mr, mr, memory_order_release);
    int error = wanted->refusal;
    bool warns = !mr && !why && !memory->warned;
    memory->warned |= warns;
    pthread_mutex_unlock(&memory->lock);

    struct gw_reason warning;
    if (!mr && (why || warns))
        explain(device, region, error, why ? why : &warning);
    if (warns)
        device->config->log(GW_LOG_WARN, "verbs: copying instead, which is slow, since %s",
                            warning.text);
    return mr;
}

void gw_verbs_deregister(struct gw_verbs_device *device, uint32_t index)
{
    struct gw_verbs_pin *pins = device->memory.pins[index];
    pthread_mutex_lock(&device->memory.lock);
    struct ibv_mr *local = pins[GW_VERBS_LOCAL].mr, *exposed = pins[GW_VERBS_EXPOSED].mr;
    for (int rights = 0; rights < GW_VERBS_RIGHTS; rights++) {
        pins[rights].mr = NULL;
        pins[rights].retry_at = 0;
    }
    pthread_mutex_unlock(&device->memory.lock);
    int error = exposed ? ibv_dereg_mr(exposed) : 0;
    if (local && local != exposed && !error)
        error = ibv_dereg_mr(local);
    if (error)
        device->config->log(GW_LOG_WARN, "verbs: %s cannot deregister memory: %s; see `dmesg`",
                            device->name, strerror(error));
}
