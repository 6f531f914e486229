#include "cli/launch/namespace.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool write_file(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool written = write(fd, text, strlen(text)) >= 0;
    close(fd);
    return written;
}

static bool map_to_itself(const char *path, unsigned id)
{
    char line[32];
    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_file(path, line);
}

/* Without this, a user who is not root loses the capability at exec. */
static bool pass_on(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    sets[CAP_TO_INDEX(capability)].inheritable |= CAP_TO_MASK(capability);
    return syscall(SYS_capset, &header, sets) == 0 &&
           prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, capability, 0, 0) == 0;
}

/* Posing as root instead would send DPDK to root's folders, which the user cannot write. */
static bool enter_as_user(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
           write_file("/proc/self/setgroups", "deny") &&
           map_to_itself("/proc/self/uid_map", user) &&
           map_to_itself("/proc/self/gid_map", group) && pass_on(CAP_NET_RAW) &&
           pass_on(CAP_NET_ADMIN);
}

bool namespace_enter(void)
{
    if (unshare(CLONE_NEWNET) < 0 && !enter_as_user())
        return false;
    /* Spares the ranks the kernel's IPv6 announcements, which do no harm if this fails. */
    write_file("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    return true;
}
