/*
 * Linked into `gradwire`, in front of the calls that save a run. With FAULT="RANK CALL N ACTION",
 * that rank's Nth such call kills it ("kill") or finds the disk full ("full"). With "wait" it
 * waits there until the file $FAULT_GO exists. With FAULT="RANK trace", the rank names each call on
 * standard error.
 */
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>

#include "trainer/data/dataset.h"
#include "trainer/sgd.h"

static bool fault_is(const char *rest)
{
    const char *fault = getenv("FAULT"), *rank = getenv("GW_RANK");
    char wanted[80];
    snprintf(wanted, sizeof wanted, "%s %s", rank ? rank : "none", rest);
    return fault && strcmp(fault, wanted) == 0;
}

static bool disk_is_full(const char *call, unsigned number)
{
    if (fault_is("trace"))
        fprintf(stderr, "call %s\n", call);
    char rest[64];
    snprintf(rest, sizeof rest, "%s %u kill", call, number);
    if (fault_is(rest))
        raise(SIGKILL);
    snprintf(rest, sizeof rest, "%s %u wait", call, number);
    const char *go = getenv("FAULT_GO");
    while (go && fault_is(rest) && stat(go, &(struct stat){0}) != 0)
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    snprintf(rest, sizeof rest, "%s %u full", call, number);
    if (!fault_is(rest))
        return false;
    errno = ENOSPC;
    return true;
}

/* The linker points the sanitizers' libraries at the wrappers too, and refuses hidden ones. */
#define VISIBLE __attribute__((visibility("default")))

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*): the linker's
// names
#define WRAP(type, call, parameters, arguments, failure)                                           \
    type __real_##call parameters;                                                                 \
    VISIBLE type __wrap_##call parameters;                                                         \
    type __wrap_##call parameters                                                                  \
    {                                                                                              \
        static unsigned calls;                                                                     \
        return disk_is_full(#call, ++calls) ? failure : __real_##call arguments;                   \
    }

/* It takes a part at a time, as a real one may. */
WRAP(ssize_t, write, (int file, const void *data, size_t bytes),
     (file, data, bytes < 16384 ? bytes : 16384), -1)
WRAP(int, fsync, (int file), (file), -1)
WRAP(int, rename, (const char *from, const char *to), (from, to), -1)
WRAP(int, unlink, (const char *path), (path), -1)
WRAP(int, posix_fallocate64, (int file, off_t start, off_t bytes), (file, start, bytes), ENOSPC)

void __real_sgd_update(const struct sgd *sgd);
void __wrap_sgd_update(const struct sgd *sgd);
void __wrap_sgd_update(const struct sgd *sgd)
{
    static unsigned calls;
    disk_is_full("step", ++calls);
    __real_sgd_update(sgd);
}

__typeof__(dataset_load) __real_dataset_load, __wrap_dataset_load;
int __wrap_dataset_load(struct dataset *data, const struct dataset_request *request,
                        struct failure *failure)
{
    if (!fault_is("trace"))
        disk_is_full("load", 1);
    return __real_dataset_load(data, request, failure);
}
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,cert-dcl*)
