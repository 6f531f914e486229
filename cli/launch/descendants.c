#include "cli/launch/descendants.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "cli/launch/report.h"

enum {
    KILL_ATTEMPTS = 1000,
    KILL_PAUSE_NS = 10000000,
};

struct process {
    pid_t pid;
    pid_t parent;
};

struct process_list {
    struct process *items;
    size_t count, capacity;
};

/* 0 if the process has gone. */
static pid_t parent_of(pid_t pid)
{
    char path[32];
    char stat[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, stat, sizeof stat - 1);
    close(fd);
    /* "pid (name) S parent ...", where the name may hold anything. */
    const char *name_end = length > 0 ? strrchr(stat, ')') : NULL;
    size_t skipped = strlen(") S ");
    if (!name_end || strlen(name_end) <= skipped)
        return 0;
    return (pid_t)strtol(name_end + skipped, NULL, 10);
}

/* The /proc of another PID namespace would give numbers that here mean other processes. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

static bool append(struct process_list *list, struct process process)
{
    if (list->count == list->capacity) {
        size_t capacity = list->capacity ? 2 * list->capacity : 256;
        struct process *items = reallocarray(list->items, capacity, sizeof *items);
        if (!items)
            return false;
        list->items = items;
        list->capacity = capacity;
    }
    list->items[list->count++] = process;
    return true;
}

static bool list_processes(struct process_list *list)
{
    DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
    if (!proc)
        return false;
    bool complete = true;
    for (struct dirent *entry; complete && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            complete = append(list, (struct process){pid, parent_of(pid)});
    }
    closedir(proc);
    return complete;
}

/* Move the children of `parent` to just after the first `found` items. Returns the new count. */
static size_t gather_children(struct process_list *list, size_t found, pid_t parent)
{
    for (size_t i = found; i < list->count; i++) {
        if (list->items[i].parent != parent)
            continue;
        struct process child = list->items[i];
        list->items[i] = list->items[found];
        list->items[found++] = child;
    }
    return found;
}

pid_t descendants_find(pid_t ancestor, bool (*suits)(pid_t pid))
{
    struct process_list list = {0};
    pid_t match = 0;
    size_t found = list_processes(&list) ? gather_children(&list, 0, ancestor) : 0;
    for (size_t i = 0; !match && i < found; i++) {
        found = gather_children(&list, found, list.items[i].pid);
        match = suits(list.items[i].pid) ? list.items[i].pid : 0;
    }
    free(list.items);
    return match;
}

bool descendants_signal(int number)
{
    struct process_list list = {0};
    bool listed = list_processes(&list);
    size_t found = listed ? gather_children(&list, 0, getpid()) : 0;
    for (size_t i = 0; i < found; i++) {
        found = gather_children(&list, found, list.items[i].pid);
        kill(list.items[i].pid, number);
    }
    free(list.items);
    return listed;
}

static bool reap_all(void)
{
    pid_t pid;
    do
        pid = waitpid(-1, NULL, WNOHANG);
    while (pid > 0);
    return pid < 0;
}

void descendants_kill(void)
{
    /* A process can fork between the listing and the signal, hence the repeats. */
    for (int attempt = 0; attempt < KILL_ATTEMPTS; attempt++) {
        if (reap_all())
            return;
        descendants_signal(SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = KILL_PAUSE_NS}, NULL);
    }
    report("some processes of the job could not be killed; look for them with ps");
}
