/* The choice of instruction set. */
#include "proto/codec/kernels.h"

#include <string.h>

/* Best first. */
static const struct gw_kernels *const candidates[] = {
#ifdef __x86_64__
    &gw_kernels_avx512,
    &gw_kernels_avx2,
#endif
    &gw_kernels_portable,
};

const struct gw_kernels *_Atomic gw_kernels_chosen;

static const struct gw_kernels *find(const char *name)
{
    bool any = strcmp(name, "auto") == 0;
    for (size_t i = 0; i < sizeof candidates / sizeof candidates[0]; i++) {
        if ((any || strcmp(name, candidates[i]->name) == 0) && candidates[i]->supported())
            return candidates[i];
    }
    return NULL;
}

const struct gw_kernels *gw_kernels_first_use(void)
{
    const struct gw_kernels *best = find("auto");
    const struct gw_kernels *chosen = NULL;
    /* A choice that another thread made meanwhile stands. */
    return atomic_compare_exchange_strong(&gw_kernels_chosen, &chosen, best) ? best : chosen;
}

const char *gw_kernels_name(void)
{
    return gw_kernels()->name;
}

bool gw_kernels_choose(const char *name)
{
    const struct gw_kernels *kernels = find(name);
    if (kernels)
        atomic_store(&gw_kernels_chosen, kernels);
    return kernels != NULL;
}
