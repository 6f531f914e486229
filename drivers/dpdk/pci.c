#include "drivers/dpdk/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <rte_eal.h>
#include <rte_lcore.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MEBIBYTE = 1 << 20,
    LOCKED_LEAST = 16 * MEBIBYTE, /* one queue pair's buffers, and DPDK's own tables */
};

struct link_name {
    char text[NAME_MAX + 1];
};

/* The last part of where a link in the device's sysfs folder points, or "". */
static struct link_name read_link(const char *device, const char *link)
{
    char path[PATH_MAX];
    char target[PATH_MAX] = "";
    struct link_name name;
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/%s", device, link);
    ssize_t length = readlink(path, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    snprintf(name.text, sizeof name.text, "%s", basename(target));
    return name;
}

static bool has_capability(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability));
}

/* Under uio, and under vfio without an IOMMU, the device takes physical addresses. */
static bool needs_physical_addresses(const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/dev/vfio/noiommu-%s", read_link(name, "iommu_group").text);
    return strstr(read_link(name, "driver").text, "uio") || access(path, F_OK) == 0;
}

static int check_physical(const char *name, struct gw_reason *why)
{
    /* A runtime that has started may hold the last pages itself. */
    if (rte_lcore_count() > 0 ? !rte_eal_has_hugepages() : !gw_dpdk_has_huge_pages())
        return gw_explain(why, -ENOMEM,
                          "%s is not behind an IOMMU, so it needs huge pages, and there are none; "
                          "run `sysctl vm.nr_hugepages=128`, or boot with the IOMMU on",
                          name);
    if (!has_capability(CAP_SYS_ADMIN))
        return gw_explain(why, -EACCES,
                          "%s is not behind an IOMMU, and only root may learn the physical "
                          "addresses that it needs; run as root, or boot with the IOMMU on",
                          name);
    return 0;
}

static int check_group(const char *name, struct gw_reason *why)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/dev/vfio/%s", read_link(name, "iommu_group").text);
    if (access(path, R_OK | W_OK) != 0)
        return gw_explain(why, -EACCES,
                          "cannot open %.40s for %s: %s; run `chown %u %.40s`, or pass that device "
                          "into the container",
                          path, name, strerror(errno), getuid(), path);
    return 0;
}

static int check_lockable(const char *name, uint64_t bytes, struct gw_reason *why)
{
    struct rlimit limit;
    if (has_capability(CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &limit) != 0 ||
        limit.rlim_cur >= bytes)
        return 0;
    return gw_explain(
        why, -ENOMEM,
        "%s needs at least %" PRIu64 " MiB of locked memory, and the limit is %" PRIu64
        " KiB; run `ulimit -l unlimited`, or raise memlock in /etc/security/limits.conf",
        name, bytes / MEBIBYTE, (uint64_t)limit.rlim_cur / 1024);
}

int gw_dpdk_check_lock_limit(const char *name, uint64_t bytes, struct gw_reason *why)
{
    bool pins_all =
        strstr(read_link(name, "driver").text, "vfio") && !needs_physical_addresses(name);
    return pins_all ? check_lockable(name, bytes, why) : 0;
}

/* Its queues are raw ones of the kernel's RDMA stack, which also pins the buffers. */
static int check_bifurcated(const char *name, struct gw_reason *why)
{
    if (!has_capability(CAP_NET_RAW))
        return gw_explain(why, -EPERM,
                          "DPDK on %s needs CAP_NET_RAW; grant it, or set GW_DRIVER=verbs, which "
                          "uses the same NIC without it",
                          name);
    return check_lockable(name, LOCKED_LEAST, why);
}

int gw_dpdk_check_pci(const char *name, struct gw_reason *why)
{
    if (!*read_link(name, "subsystem").text)
        return gw_explain(why, -ENODEV,
                          "there is no PCI device %s; set GW_DPDK_PORT to one that "
                          "`dpdk-devbind.py --status` lists",
                          name);
    /* Mellanox ports share the kernel's driver. All others must have been taken from it. */
    struct link_name driver = read_link(name, "driver");
    if (strstr(driver.text, "mlx"))
        return check_bifurcated(name, why);
    if (!strstr(driver.text, "vfio") && !strstr(driver.text, "uio"))
        return gw_explain(why, -ENODEV,
                          "the kernel driver of %s is %s; run `dpdk-devbind.py --bind=vfio-pci %s`",
                          name, *driver.text ? driver.text : "none", name);
    if (needs_physical_addresses(name))
        return check_physical(name, why);
    int error = check_group(name, why);
    return error ? error : check_lockable(name, LOCKED_LEAST, why);
}

int gw_dpdk_lock_pci(const struct gw_device_config *config, const char *name, int *fd,
                     struct gw_reason *why)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/bus/pci/devices/%s/uio", name);
    *fd = config->own_fd(open(path, O_RDONLY | O_CLOEXEC));
    if (*fd < 0 || flock(*fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return 0;
    config->close_fd(*fd);
    *fd = -1;
    return gw_explain(why, -EBUSY,
                      "the DPDK port %s is in use; check that no other process uses it, and give "
                      "each rank its own GW_DPDK_PORT",
                      name);
}

bool gw_dpdk_has_huge_pages(void)
{
    glob_t files;
    if (glob("/sys/kernel/mm/hugepages/*/free_hugepages", 0, NULL, &files) != 0)
        return false;
    bool found = false;
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "re");
        if (file) {
            found |= fgetc(file) > '0';
            fclose(file);
        }
    }
    globfree(&files);
    return found;
}
