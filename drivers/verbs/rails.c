#include "drivers/verbs/rails.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "drivers/verbs/numa.h"

enum {
    RAILS_MAX = 16,
    FIRST_REGION_BYTES = 4 << 20, /* of the pool; no link comes up unless it can be pinned */
};

struct rail {
    char name[IBV_SYSFS_NAME_MAX];
    struct gw_verbs_options options;
    struct gw_verbs_device *device;
};

struct rails {
    unsigned count;
    struct rail rails[RAILS_MAX];
};

/* NAME or NAME:PORT. Returns what follows it, or NULL. */
static const char *parse_rail(const char *text, struct rail *rail)
{
    size_t length = strcspn(text, ":, ");
    if (length == 0 || length >= sizeof rail->name)
        return NULL;
    rail->options.device = memcpy(rail->name, text, length);
    text += length;
    if (*text != ':')
        return text;
    char *end;
    long port = strtol(text + 1, &end, 10);
    rail->options.port = (int)port;
    return port >= 1 && port <= UINT8_MAX ? end : NULL;
}

/* `all` starts zeroed. */
static int parse_rails(const struct gw_device_config *config, struct rails *all,
                       struct gw_reason *why)
{
    struct gw_verbs_options options = gw_verbs_read_options(config);
    options.node = gw_verbs_own_node();
    for (const char *text = options.device; all->count < RAILS_MAX; text++) {
        struct rail *rail = &all->rails[all->count++];
        rail->options = options;
        if (options.device[0])
            text = parse_rail(text, rail);
        if (text && *text == '\0')
            return 0;
        if (!text || *text != ',')
            break;
    }
    return gw_explain(why, -EINVAL,
                      "GW_VERBS_DEVICE is \"%.200s\"; list up to %d devices, each with or without "
                      "a port, as in mlx5_0,mlx5_1:2",
                      options.device, RAILS_MAX);
}

int gw_verbs_check(const struct gw_device_config *config, struct gw_reason *detail)
{
    struct rails all = {0};
    struct gw_reason list = {""};
    int error = parse_rails(config, &all, detail);
    for (unsigned i = 0; !error && i < all.count; i++) {
        error = gw_verbs_describe_best(&all.rails[i].options, detail);
        gw_verbs_append(&list, "; ", detail->text);
    }
    if (error)
        return error;
    struct gw_reason memlock;
    struct rlimit limit;
    if (gw_verbs_memlock_is_limited(&memlock)) {
        if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur <= FIRST_REGION_BYTES)
            return gw_explain(detail, -ENOMEM, "%s", memlock.text);
        gw_verbs_append(&list, "; ", memlock.text);
    }
    *detail = list;
    return 0;
}

int gw_verbs_rails_open(const struct gw_device_config *config, struct gw_device **opened,
                        struct gw_reason *why)
{
    struct rails *all = calloc(1, sizeof *all);
    if (!all)
        return gw_explain(why, -ENOMEM, "out of memory while opening the RDMA device");
    int error = parse_rails(config, all, why);
    if (!error && all->count > config->lanes) {
        config->log(GW_LOG_WARN,
                    "verbs: only %u of the %u ports in GW_VERBS_DEVICE are used, one for each "
                    "lane; raise GW_LANES",
                    config->lanes, all->count);
        all->count = config->lanes;
    }
    for (unsigned i = 0; !error && i < all->count; i++)
        error = gw_verbs_device_open(config, &all->rails[i].options, &all->rails[i].device, why);
    if (error)
        gw_verbs_rails_close((struct gw_device *)all);
    else
        *opened = (struct gw_device *)all;
    return error;
}

void gw_verbs_rails_close(struct gw_device *handle)
{
    struct rails *all = (struct rails *)handle;
    for (unsigned i = 0; i < all->count; i++)
        if (all->rails[i].device)
            gw_verbs_device_close(all->rails[i].device);
    free(all);
}

void gw_verbs_forget(struct gw_device *handle, const struct gw_region *region)
{
    const struct rails *all = (struct rails *)handle;
    for (unsigned i = 0; i < all->count; i++)
        gw_verbs_deregister(all->rails[i].device, region->index);
}

struct gw_verbs_device *gw_verbs_device_of_lane(struct gw_device *handle, unsigned lane)
{
    const struct rails *all = (struct rails *)handle;
    return all->rails[lane % all->count].device;
}
