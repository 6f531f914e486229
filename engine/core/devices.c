#include "engine/core/devices.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "drivers/self/self.h"
#include "drivers/shm/shm.h"
#include "drivers/tcp/tcp.h"
#include "drivers/udp/udp.h"
#include "engine/core/config.h"
#include "engine/core/error.h"
#include "engine/core/system.h"

enum {
    DATAGRAMS = 1U << GW_DRIVER_DPDK | 1U << GW_DRIVER_UDP
};

static const struct {
    const char *name;
    const struct gw_driver *builtin;
    const char *package; /* that a module needs in order to be built */
    unsigned partners;
} table[GW_DRIVERS] = {
    [GW_DRIVER_SHM] = {"shm", &gw_shm_driver, NULL, 1U << GW_DRIVER_SHM},
    [GW_DRIVER_VERBS] = {"verbs", NULL, "libibverbs-dev", 1U << GW_DRIVER_VERBS},
    [GW_DRIVER_DPDK] = {"dpdk", NULL, "libdpdk-dev", DATAGRAMS},
    [GW_DRIVER_UDP] = {"udp", &gw_udp_driver, NULL, DATAGRAMS},
    [GW_DRIVER_TCP] = {"tcp", &gw_tcp_driver, NULL, 1U << GW_DRIVER_TCP},
    [GW_DRIVER_SELF] = {"self", &gw_self_driver, NULL, 0},
};

/* GW_DRIVERS if no driver has that name. */
static enum gw_driver_id driver_named(const char *name, size_t length)
{
    for (unsigned id = 0; id < GW_DRIVER_SELF; id++)
        if (strlen(table[id].name) == length && memcmp(table[id].name, name, length) == 0)
            return id;
    return GW_DRIVERS;
}

unsigned gw_drivers_named(const char *setting)
{
    unsigned drivers = 0;
    for (const char *at = setting; *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        enum gw_driver_id id = driver_named(at, length);
        drivers |= id < GW_DRIVERS ? 1U << id : 0;
        at += length;
    }
    return drivers ? drivers : GW_DRIVERS_AUTO;
}

struct gw_drivers_text gw_drivers_text(unsigned drivers)
{
    if (drivers == GW_DRIVERS_AUTO)
        return (struct gw_drivers_text){"auto"};
    struct gw_drivers_text list = {""};
    for (unsigned id = 0; id < GW_DRIVER_SELF; id++) {
        size_t used = strlen(list.text);
        if (gw_drivers_have(drivers, id))
            snprintf(list.text + used, sizeof list.text - used, "%s%s", used ? "," : "",
                     table[id].name);
    }
    return list;
}

const char *gw_driver_id_name(enum gw_driver_id id)
{
    return table[id].name;
}

const char *gw_driver_name(size_t index)
{
    return index < GW_DRIVER_SELF ? table[index].name : NULL;
}

unsigned gw_drivers_partners(unsigned drivers)
{
    unsigned partners = 0;
    for (unsigned id = 0; id < GW_DRIVERS; id++)
        partners |= gw_drivers_have(drivers, id) ? table[id].partners : 0;
    return partners;
}

/* The folder of the shared library, or of the program that has the static one inside. */
static void find_own_folder(char folder[PATH_MAX])
{
    Dl_info self;
    ssize_t length = 0;
    if (dladdr(table, &self) && self.dli_fname && strstr(self.dli_fname, ".so"))
        length = snprintf(folder, PATH_MAX, "%s", self.dli_fname);
    else
        length = readlink("/proc/self/exe", folder, PATH_MAX - 1);
    folder[length > 0 && length < PATH_MAX ? length : 0] = '\0';
    char *slash = strrchr(folder, '/');
    *(slash ? slash : folder) = '\0';
}

static bool find_module(const gw_config *settings, const char *name, char path[PATH_MAX])
{
    char own[PATH_MAX];
    find_own_folder(own);
    const char *const places[][2] = {{gw_config_text(settings, "GW_MODULE_DIR"), ""},
                                     {own, ""},
                                     {own, "/gradwire"},
                                     {GW_MODULE_DIR, ""}};
    for (size_t i = 0; i < sizeof places / sizeof places[0]; i++) {
        snprintf(path, PATH_MAX, "%s%s/gradwire-%s.so", places[i][0], places[i][1], name);
        if (*places[i][0] && access(path, F_OK) == 0)
            return true;
    }
    return false;
}

static int load(struct gw_devices *devices, enum gw_driver_id id, struct gw_reason *why)
{
    if (devices->drivers[id])
        return 0;
    const char *name = table[id].name;
    char path[PATH_MAX];
    if (!find_module(devices->settings, name, path))
        return gw_explain(why, -ENODEV,
                          "gradwire-%s.so was not found; install %s and build again, or set "
                          "GW_MODULE_DIR to its folder",
                          name, table[id].package);
    /* Never unloaded: its libraries keep threads and state. Their own plug-ins need them global. */
    void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
    if (!module)
        return gw_explain(why, -ENODEV, "%s; install the libraries of %s", dlerror(),
                          table[id].package);
    const struct gw_driver *(*entry)(void);
    *(void **)&entry = dlsym(module, GW_MODULE_ENTRY);
    if (!entry || entry()->abi != GW_DRIVER_ABI)
        return gw_explain(why, -ENODEV, "%s belongs to another version of gradwire; install again",
                          path);
    devices->drivers[id] = entry();
    return 0;
}

static const char *setting_for_driver(const void *settings, const char *name)
{
    return gw_config_text(settings, name);
}

void gw_devices_init(struct gw_devices *devices, const gw_config *settings)
{
    *devices = (struct gw_devices){
        .settings = settings,
        .config = {.lanes = (unsigned)gw_config_number(settings, "GW_LANES"),
                   .peer_timeout = gw_nanoseconds(gw_config_number(settings, "GW_PEER_TIMEOUT")),
                   .setting = setting_for_driver,
                   .settings = settings,
                   .log = gw_log,
                   .own_fd = gw_own_fd,
                   .close_fd = gw_close_fd},
    };
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    memcpy(&devices->config.bind_address, &loopback, sizeof loopback);
    for (unsigned id = 0; id < GW_DRIVERS; id++)
        devices->drivers[id] = table[id].builtin;
}

int gw_devices_check(struct gw_devices *devices, enum gw_driver_id id, struct gw_reason *detail)
{
    detail->text[0] = '\0';
    int error = load(devices, id, detail);
    return error ? error : devices->drivers[id]->check(&devices->config, detail);
}

int gw_devices_open(struct gw_devices *devices, enum gw_driver_id id, struct gw_reason *why)
{
    if (devices->opened[id])
        return 0;
    int error = load(devices, id, why);
    struct gw_device *device = NULL;
    if (!error)
        error = devices->drivers[id]->device_open(&devices->config, &device, why);
    if (!error)
        devices->opened[id] = device;
    return error;
}

void gw_devices_forget(struct gw_devices *devices, const struct gw_region *region)
{
    for (unsigned id = 0; id < GW_DRIVERS; id++)
        if (devices->opened[id] && devices->drivers[id]->forget)
            devices->drivers[id]->forget(devices->opened[id], region);
}

void gw_devices_close(struct gw_devices *devices)
{
    for (unsigned id = 0; id < GW_DRIVERS; id++)
        if (devices->opened[id])
            devices->drivers[id]->device_close(devices->opened[id]);
}

int gw_driver_check(const gw_config *config, const char *driver, char *detail, size_t capacity)
{
    enum gw_driver_id id = driver ? driver_named(driver, strlen(driver)) : GW_DRIVERS;
    gw_config *settings = NULL;
    struct gw_reason reason;
    int error = id == GW_DRIVERS
                    ? gw_fail(-EINVAL, "there is no driver \"%.80s\"; `gradwire info` lists them",
                              driver ? driver : "(null)")
                    : gw_config_resolve(config, &settings);
    if (!error) {
        struct gw_devices devices;
        gw_devices_init(&devices, settings);
        error = gw_devices_check(&devices, id, &reason);
        gw_make_printable(reason.text);
        if (error)
            gw_fail(error, "%s", reason.text);
    }
    if (detail && capacity > 0)
        snprintf(detail, capacity, "%s", error ? gw_last_error() : reason.text);
    gw_config_free(settings);
    return error;
}
