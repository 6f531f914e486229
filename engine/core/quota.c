#include "engine/core/quota.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/core/cpus.h"

/* This process's cgroup in the hierarchy that has the CPU controller. */
struct membership {
    bool unified;
    char path[PATH_MAX];
};

static FILE *open_own(const char *root, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/proc/self/%s", root, name);
    return fopen(path, "re");
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* Lines are "id:controllers:path". Where both versions are mounted, v1 has the controller. */
static void read_membership(const char *root, struct membership *member)
{
    FILE *file = open_own(root, "cgroup");
    char *line = NULL;
    for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (!rest)
            continue;
        bool unified = !*controllers;
        if (unified ? *member->path != '\0' : !lists_cpu(controllers))
            continue;
        member->unified = unified;
        snprintf(member->path, sizeof member->path, "%s", strsep(&rest, "\n"));
    }
    free(line);
    if (file)
        fclose(file);
}

/* mountinfo writes blanks and backslashes in octal. */
static char *unescape(char *path)
{
    char *to = path;
    for (const char *from = path; *from; from++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return path;
}

/* v2 has "QUOTA PERIOD" or "max PERIOD"; v1 has a file for each, and -1 for no limit. */
static double limit_of(const char *folder, bool unified)
{
    char *line = gw_read_line("%s/%s", folder, unified ? "cpu.max" : "cpu.cfs_quota_us");
    char *second = unified ? NULL : gw_read_line("%s/cpu.cfs_period_us", folder);
    char *rest = NULL;
    long long quota = line ? strtoll(line, &rest, 10) : 0;
    const char *period_text = unified ? rest : second;
    long long period = period_text ? strtoll(period_text, NULL, 10) : 0;
    free(line);
    free(second);
    return quota > 0 && period > 0 ? (double)quota / (double)period : INFINITY;
}

/* Looks at `folder` and those above it, up to its first `top` characters. */
static void climb(char *folder, size_t top, bool unified, struct gw_quota *quota)
{
    for (;;) {
        double cpus = limit_of(folder, unified);
        struct stat status;
        /* Of equal limits the upper one binds, since more processes share it. */
        if (isfinite(cpus) && cpus <= quota->cpus && stat(folder, &status) == 0)
            *quota = (struct gw_quota){cpus, status.st_ino};
        char *slash = strrchr(folder + top, '/');
        if (!slash)
            return;
        *slash = '\0';
    }
}

/* A container sees only a branch of the hierarchy. NULL if `path` is not in it. */
static const char *path_below(const char *branch, const char *path)
{
    size_t length = strcmp(branch, "/") == 0 ? 0 : strlen(branch);
    if (strncmp(path, branch, length) != 0 || (path[length] != '/' && path[length] != '\0'))
        return NULL;
    return strncmp(path + length, "/..", 3) == 0 ? NULL : path + length;
}

/* Lines are "id parent device branch mount-point options... - type source options". */
static void read_mount(const char *root, char *line, const struct membership *member,
                       struct gw_quota *quota)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return;
    *tail = '\0';
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (strcmp(type, member->unified ? "cgroup2" : "cgroup") != 0 ||
        (!member->unified && !lists_cpu(strsep(&tail, "\n"))))
        return;
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *branch = strsep(&line, " "), *mount_point = strsep(&line, " ");
    const char *below = mount_point ? path_below(unescape(branch), member->path) : NULL;
    char folder[PATH_MAX];
    if (below &&
        snprintf(folder, sizeof folder, "%s%s%s", root, unescape(mount_point), below) < PATH_MAX)
        climb(folder, strlen(root) + strlen(mount_point), member->unified, quota);
}

struct gw_quota gw_quota_read(const char *root)
{
    struct gw_quota quota = {.cpus = INFINITY};
    struct membership member = {0};
    read_membership(root, &member);
    FILE *file = *member.path ? open_own(root, "mountinfo") : NULL;
    if (!file)
        return quota;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
        read_mount(root, line, &member, &quota);
    free(line);
    fclose(file);
    return quota;
}
