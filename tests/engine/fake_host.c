#include "tests/engine/fake_host.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

int host_make(void **state)
{
    *state = strdup("/tmp/gradwire-host-XXXXXX");
    return *state && mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int host_remove(void **state)
{
    int error = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return error;
}

void host_write(const char *root, const char *text, const char *path_format, ...)
{
    char path[PATH_MAX];
    size_t length = (size_t)snprintf(path, sizeof path, "%s", root);
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path + length, sizeof path - length, path_format, arguments);
    va_end(arguments);
    for (char *slash = path + length; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

void host_limit(const char *root, const char *cpu_max)
{
    host_write(root, "0::/job/step\n", "/proc/self/cgroup");
    host_write(root,
               "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
               "30 22 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n",
               "/proc/self/mountinfo");
    host_write(root, cpu_max, "/sys/fs/cgroup/job/cpu.max");
    host_write(root, "max 100000\n", "/sys/fs/cgroup/job/step/cpu.max");
}
