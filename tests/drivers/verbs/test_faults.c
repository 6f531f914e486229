/* Dead peers, failed devices, little locked memory and fork, on the guest's Soft-RoCE device. */
#include <endian.h>
#include <errno.h>
#include <glob.h>
#include <linux/capability.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "drivers/verbs/link.h"
#include "tests/drivers/verbs/host.h"

static struct gw_reason why;
static struct ibv_context *doomed;

/* Soft-RoCE never fails as a whole, so that event is made up. */
int __real_ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event);
int __wrap_ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event);
int __wrap_ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
    if (context != doomed)
        return __real_ibv_get_async_event(context, event);
    doomed = NULL;
    *event = (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL};
    return 0;
}

static struct ibv_qp *qp_of(const struct end *end)
{
    return ((struct gw_verbs_link *)end->link)->qp;
}

static int check(void)
{
    struct gw_device_config config = host_config();
    return gw_module_driver()->check(&config, &why);
}

static void check_describes_the_device(void **state)
{
    (void)state;
    assert_int_equal(check(), 0);
    assert_string_equal(why.text,
                        "rxe0 port 1, RoCE v2 192.0.2.1, GID index 1, MTU 4096, in software");
    host_set("GW_VERBS_DEVICE", "mlx5_0");
    assert_int_equal(check(), -ENODEV);
    assert_says(why.text, "this host has rxe0 port 1");
}

static void a_dead_peer_breaks_only_its_link(void **state)
{
    (void)state;
    host_set("GW_VERBS_ACK_TIMEOUT", "14");
    struct end *end = host_connect(0), *bystander = host_connect(1);
    end_send(end, 10, false);
    end_settle(end);
    end_close(end->other);
    for (int i = 0; i < 3; i++)
        end_send(end, 5000, true);
    UNTIL(end->broken.text[0]);
    assert_says(end->broken.text, "retry counter exceeded");
    assert_says(end->broken.text, "the peer has died");
    assert_int_equal(end_try_send(end, 0, false), -EAGAIN);
    assert_int_equal(end->returned, 0);
    end_close(end);
    end_send(bystander, 5000, true);
    end_settle(bystander);
}

static void closing_in_mid_flight_spares_the_other_links(void **state)
{
    (void)state;
    struct end *bystander = host_connect(1);
    for (int round = 0; round < 40; round++) {
        struct end *end = host_connect(0);
        for (int i = 0; i < round % 8; i++) {
            end_try_send(end, i % 2 ? 100 : GW_PAYLOAD_MAX, true);
            end_try_send(end->other, 100, false);
        }
        end_send(bystander, 100, true);
        end_send(bystander->other, 100, true);
        driver->flush(sides[round % 2].queue);
        end_close(end);
        end_close(end->other);
        end_settle(bystander);
    }
    /* The room of closed links was used again. */
    assert_null(((struct gw_verbs_queue *)sides[0].queue)->cqs->next);
    assert_int_equal(host_warnings, 0);
}

static void a_malformed_message_breaks_the_link(void **state)
{
    (void)state;
    const uint32_t cases[][2] = {{GW_HEADER_BYTES - 1, 0}, {0, GW_VERBS_DEPTH_MAX}, {0, 1 << 20}};
    for (unsigned i = 0; i < 3; i++) {
        struct end *end = host_connect(i);
        uint8_t bytes[GW_HEADER_BYTES] = {0};
        struct ibv_sge part = {(uintptr_t)bytes, cases[i][0], 0};
        struct ibv_send_wr *refused, request = {.sg_list = &part,
                                                .num_sge = part.length > 0,
                                                .opcode = IBV_WR_SEND_WITH_IMM,
                                                .send_flags = IBV_SEND_INLINE,
                                                .imm_data = htobe32(cases[i][1])};
        assert_int_equal(ibv_post_send(qp_of(end), &request, &refused), 0);
        UNTIL(end->other->broken.text[0]);
        assert_says(end->other->broken.text, "malformed");
        assert_int_equal(end->other->received, 0);
    }
}

static void a_repeated_handshake_is_refused(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    struct gw_note note = {.data = end->other->notes[1], .bytes = end->other->note_bytes[1]};
    assert_int_equal(driver->hear(end->link, &note, &why), -EPROTO);
}

static void a_fatal_event_breaks_idle_links(void **state)
{
    (void)state;
    struct end *first = host_connect(0), *second = host_connect(1);
    doomed = qp_of(first)->context;
    UNTIL(first->broken.text[0] && second->broken.text[0]);
    assert_says(second->broken.text, "local catastrophic error");
    assert_string_equal(first->other->broken.text, "");
}

/* Root may lock any amount. It must give that up first: open devices refuse new credentials. */
static int obey_memlock_limit(void **state)
{
    (void)state;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct rights[_LINUX_CAPABILITY_U32S_3];
    assert_int_equal(syscall(SYS_capget, &header, rights), 0);
    rights[0].effective &= ~(1U << CAP_IPC_LOCK);
    return (int)syscall(SYS_capset, &header, rights);
}

static void limit_locked_memory(bool limited)
{
    struct rlimit limit = {limited ? 65536 : RLIM_INFINITY, RLIM_INFINITY};
    assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
}

static int lift_memlock_limit(void **state)
{
    (void)state;
    limit_locked_memory(false);
    return 0;
}

static void too_little_memlock_names_the_limit(void **state)
{
    (void)state;
    host_open_sides();
    limit_locked_memory(true);
    assert_int_equal(check(), -ENOMEM);
    assert_says(why.text, "limited to 64 KiB");
    assert_int_equal(end_open(&sides[0].ends[0], &why), -ENOMEM);
    assert_says(why.text, "limited to 64 KiB");
    assert_says(why.text, "ulimit -l unlimited");
    limit_locked_memory(false);
    struct end *end = host_connect(0);
    end_send(end, 1, false);
    end_settle(end);
}

static void a_running_link_outlives_the_memlock_limit(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    limit_locked_memory(true);
    end->other->keeps = true;
    for (int i = 0; i < 60; i++)
        end_send(end, i % 3 ? GW_PAYLOAD_MAX : 10, i % 3);
    end_settle(end);
    assert_true(end->other->without_hold > 0);
    /* Once on each side: for the sender's payloads, and for the receiver's next buffers. */
    assert_int_equal(host_warnings, 2);
    assert_says(host_warning.text, "ulimit -l unlimited");
}

static int count_rdma_descriptors(void)
{
    glob_t fds;
    int count = 0;
    assert_int_equal(glob("/proc/self/fd/*", 0, NULL, &fds), 0);
    for (size_t i = 0; i < fds.gl_pathc; i++) {
        char target[256] = "";
        count += readlink(fds.gl_pathv[i], target, sizeof target - 1) > 0 &&
                 strstr(target, "infiniband");
    }
    globfree(&fds);
    return count;
}

static void a_fork_disturbs_nothing(void **state)
{
    struct end *end = host_connect(0);
    end_send(end, GW_PAYLOAD_MAX, true);
    assert_true(count_rdma_descriptors() > 0);
    uint8_t first = *end_payload(end, 0);
    pid_t child = fork();
    if (child == 0) {
        host_close_owned_fds();
        _exit(count_rdma_descriptors() == 0 && *end_payload(end, 0) == first ? 0 : 1);
    }
    for (int i = 0; i < 40; i++)
        end_send(i % 2 ? end : end->other, 5000, true);
    end_settle(end);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    host_close_sides(state);
    assert_int_equal(count_rdma_descriptors(), 0);
}

static void set_interface(bool up)
{
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    struct ifreq request = {.ifr_name = "roce0"};
    assert_int_equal(ioctl(fd, SIOCGIFFLAGS, &request), 0);
    request.ifr_flags = up ? request.ifr_flags | IFF_UP : request.ifr_flags & ~IFF_UP;
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &request), 0);
    close(fd);
}

static void a_port_that_goes_down_is_reported(void **state)
{
    (void)state;
    host_connect(0);
    set_interface(false);
    UNTIL(host_warnings == 2);
    assert_says(host_warning.text, "rxe0 port 1: port error");
    assert_int_equal(check(), -ENETDOWN);
    assert_int_equal(end_open(&sides[0].ends[1], &why), -ENETDOWN);
    assert_says(why.text, "rxe0 port 1 is down");

    set_interface(true);
    UNTIL(check() == 0 && strstr(why.text, "192.0.2.1"));
    struct end *end = host_connect(1);
    end_send(end, 1, false);
    end_settle(end);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, lift_memlock_limit, host_close_sides)

int main(void)
{
    if (!getenv("GW_IN_VM")) {
        puts("this test takes an interface down, so run it through scripts/vm");
        return 1;
    }
    const struct CMUnitTest tests[] = {
        TEST(check_describes_the_device),
        TEST(a_dead_peer_breaks_only_its_link),
        TEST(closing_in_mid_flight_spares_the_other_links),
        TEST(a_malformed_message_breaks_the_link),
        TEST(a_repeated_handshake_is_refused),
        TEST(a_fatal_event_breaks_idle_links),
        TEST(too_little_memlock_names_the_limit),
        TEST(a_running_link_outlives_the_memlock_limit),
        TEST(a_fork_disturbs_nothing),
        TEST(a_port_that_goes_down_is_reported),
    };
    return cmocka_run_group_tests(tests, obey_memlock_limit, NULL);
}
