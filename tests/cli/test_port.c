/* Runs as rank 0 under `gradwire run`: the rendezvous port is held for it, and only for it. */
#include <arpa/inet.h>
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

/* 0 or an errno. */
static int try_to_listen(int reuse)
{
    const char *rendezvous = getenv("GW_RENDEZVOUS");
    const char *colon = rendezvous ? strchr(rendezvous, ':') : NULL;
    if (!colon)
        return EINVAL;
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons((uint16_t)strtol(colon + 1, NULL, 10)),
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
    };
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse), 0);
    int error = bind(fd, (struct sockaddr *)&address, sizeof address) || listen(fd, 1) ? errno : 0;
    close(fd);
    return error;
}

static void the_port_is_reserved_yet_rank_0_can_listen(void **state)
{
    (void)state;
    assert_int_equal(try_to_listen(0), EADDRINUSE);
    assert_int_equal(try_to_listen(1), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_port_is_reserved_yet_rank_0_can_listen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
