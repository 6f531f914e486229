#include "tests/engine/caller.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <sodium.h>
#include <unistd.h>

union gw_address listener_of(const gw_comm *comm, enum gw_listener listener)
{
    union gw_address address = {.storage = {0}};
    socklen_t length = sizeof address;
    assert_int_equal(getsockname(comm->control->listeners[listener], &address.any, &length), 0);
    assert_true(address.any.sa_family == AF_UNIX || gw_address_is_loopback(&address));
    return address;
}

struct caller caller_dial(const union gw_address *address, const struct gw_key *key)
{
    struct caller caller = {0};
    for (uint64_t deadline = gw_now() + 60 * GW_SECOND;; usleep(1000)) {
        caller.fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (connect(caller.fd, &address->any, gw_address_length(address)) == 0)
            break;
        close(caller.fd);
        assert_true(gw_now() < deadline);
    }
    uint8_t nonce[GW_NONCE_BYTES];
    randombytes_buf(nonce, sizeof nonce);
    gw_session_dial(&caller.session, key, nonce);
    assert_true(caller_hear(&caller));
    assert_int_equal(gw_session_check(&caller.session, &caller.heard), GW_CHALLENGED);
    return caller;
}

bool caller_write(struct caller *caller, const struct gw_record *record)
{
    return send(caller->fd, record, sizeof *record, MSG_NOSIGNAL) == sizeof *record;
}

bool caller_say(struct caller *caller, struct gw_record record)
{
    gw_session_sign(&caller->session, &record);
    return caller_write(caller, &record);
}

bool caller_hear(struct caller *caller)
{
    struct iovec whole = {&caller->heard, sizeof caller->heard};
    struct msghdr message = {.msg_iov = &whole, .msg_iovlen = 1};
    ssize_t bytes = recvmsg(caller->fd, &message, MSG_WAITALL);
    assert_false(message.msg_flags & MSG_CTRUNC);
    return bytes == sizeof caller->heard;
}
