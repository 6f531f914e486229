#include "tests/support/footprint.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    CHECK(folder);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}

int count_mappings(const char *text)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    int count = 0;
    for (char line[PATH_MAX + 100]; fgets(line, sizeof line, maps);)
        count += strstr(line, text) != NULL;
    fclose(maps);
    return count;
}

size_t status_bytes(const char *name)
{
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    size_t bytes = 0;
    for (char line[200]; fgets(line, sizeof line, status);)
        if (strncmp(line, name, strlen(name)) == 0)
            bytes = strtoull(line + strlen(name) + 1, NULL, 10) * KIB;
    fclose(status);
    CHECK(bytes > 0);
    return bytes;
}

static int count_descriptors(const struct rank *r, bool print)
{
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        char link[32];
        char target[200] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        if (readlink(link, target, sizeof target - 1) < 0)
            continue;
        if (print)
            fprintf(stderr, "rank %d has descriptor %d: %s\n", r->id, fd, target);
        /* DPDK's interrupt thread closes its epoll descriptor and makes a new one at any time. */
        count += !may_use(r, "dpdk") || !strstr(target, "[eventpoll]");
    }
    return count;
}

struct footprint footprint_now(const struct rank *r)
{
    return (struct footprint){count_descriptors(r, false), count_entries("/proc/self/task"),
                              count_mappings(" rw-s ") + count_mappings(" r--s ")};
}

void check_footprint(struct rank *r, struct footprint before)
{
    /* A thread is listed for a moment after it has been joined. */
    double deadline = seconds_now() + patient(r, 5);
    while (footprint_now(r).threads > before.threads && seconds_now() < deadline)
        sleep_seconds(0.001);
    struct footprint after = footprint_now(r);
    CHECK_THAT(after.threads <= before.threads, "%d, from %d", after.threads, before.threads);
    if (after.descriptors != before.descriptors)
        count_descriptors(r, true);
    EQUAL(after.descriptors, before.descriptors);
    EQUAL(after.shared_mappings, before.shared_mappings);
}
