#include <string.h>

#include "bench/check/state.h"

bool check_reaches(const struct check *check, int peer)
{
    return peer != check->rank && !check->peers[peer].error;
}

/* Less the call, which means nothing to the user, and earlier failures, which have their own lines.
 */
static char *cause_in(const char *message)
{
    static const char before[] = " failed: ";
    const char *start = strstr(message, before);
    start = start ? start + strlen(before) : message;
    const char *end = strstr(start, "; before that, ");
    return strndup(start, end ? (size_t)(end - start) : strlen(start));
}

bool check_succeeded(struct check *check, int peer, int error)
{
    if (error && !check->peers[peer].error)
        check->peers[peer].error = cause_in(gw_last_error());
    return !error;
}

void check_start_send(struct check *check, int peer, enum check_tag tag, const void *data,
                      size_t bytes)
{
    if (check_reaches(check, peer))
        check_succeeded(check, peer,
                        gw_isend(check->comm, peer, tag, data, bytes, &check->peers[peer].sending));
}

void check_start_receive(struct check *check, int peer, enum check_tag tag, void *data,
                         size_t bytes)
{
    if (check_reaches(check, peer))
        check_succeeded(
            check, peer,
            gw_irecv(check->comm, peer, tag, data, bytes, &check->peers[peer].receiving));
}

static void finish(struct check *check, int peer, gw_request **request)
{
    if (*request && check_reaches(check, peer))
        check_succeeded(check, peer, gw_wait(request, GW_DEFAULT_TIMEOUT, NULL));
    if (*request)
        gw_cancel(request, NULL);
}

void check_finish_sends(struct check *check)
{
    for (int peer = 0; peer < check->size; peer++)
        finish(check, peer, &check->peers[peer].sending);
}

void check_finish_receives(struct check *check)
{
    for (int peer = 0; peer < check->size; peer++)
        finish(check, peer, &check->peers[peer].receiving);
}

void check_tell_all(struct check *check, enum check_tag tag, const void *mine, size_t bytes,
                    void *all, size_t stride)
{
    for (int peer = 0; peer < check->size; peer++) {
        check_start_receive(check, peer, tag, (char *)all + (size_t)peer * stride, bytes);
        check_start_send(check, peer, tag, mine, bytes);
    }
    check_finish_receives(check);
    check_finish_sends(check);
}
