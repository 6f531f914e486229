#include "engine/core/registry.h"

#include "engine/core/comm.h"

const struct gw_region *gw_registry_find(struct gw_registry *registry, const void *start,
                                         size_t bytes)
{
    if (atomic_load_explicit(&registry->used, memory_order_relaxed) == 0)
        return NULL;
    const struct gw_region *found = NULL;
    pthread_mutex_lock(&registry->lock);
    for (unsigned i = 0, used = registry->used; !found && i < used; i++)
        if (gw_region_holds(&registry->regions[i], start, bytes))
            found = &registry->regions[i];
    pthread_mutex_unlock(&registry->lock);
    return found;
}

static int add(struct gw_registry *registry, uint8_t *start, size_t bytes)
{
    unsigned vacant = registry->used;
    for (unsigned i = 0, used = registry->used; i < used; i++) {
        const struct gw_region *other = &registry->regions[i];
        if (!other->base)
            vacant = i;
        else if ((uintptr_t)start < (uintptr_t)other->base + other->bytes &&
                 (uintptr_t)other->base < (uintptr_t)start + bytes)
            return gw_fail(-EEXIST, "the range overlaps the one registered at %p; deregister that",
                           (void *)other->base);
    }
    if (vacant == GW_REGISTERED_MAX)
        return gw_fail(-ENOSPC, "%d ranges are registered already; register fewer and larger ones",
                       GW_REGISTERED_MAX);
    registry->regions[vacant] = (struct gw_region){start, bytes, -1, GW_POOL_REGIONS_MAX + vacant};
    if (vacant == registry->used)
        registry->used++;
    return 0;
}

int gw_register(gw_comm *comm, void *memory, size_t bytes)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    if (!memory || bytes == 0 || bytes > PTRDIFF_MAX)
        return gw_fail(-EINVAL, "cannot register %zu bytes at %p; pass a range of this process",
                       bytes, memory);
    struct gw_registry *registry = comm->world->registry;
    pthread_mutex_lock(&registry->lock);
    error = add(registry, memory, bytes);
    pthread_mutex_unlock(&registry->lock);
    return error;
}

int gw_deregister(gw_comm *comm, void *memory)
{
    int error = gw_comm_check(comm);
    if (error)
        return error;
    struct gw_registry *registry = comm->world->registry;
    struct gw_region *found = NULL;
    pthread_mutex_lock(&registry->lock);
    for (unsigned i = 0, used = registry->used; memory && !found && i < used; i++)
        if (registry->regions[i].base == memory)
            found = &registry->regions[i];
    if (found) {
        gw_devices_forget(&comm->world->devices, found);
        *found = (struct gw_region){0};
    }
    pthread_mutex_unlock(&registry->lock);
    if (!found)
        return gw_fail(-ENOENT, "%p is not registered; pass what gw_register was given", memory);
    return 0;
}
