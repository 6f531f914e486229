/* Frames, credits, doorbells and sleeping, on the guest's Soft-RoCE device. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "drivers/verbs/link.h"
#include "tests/drivers/verbs/placement.h"

/* What the driver asked of the device. */
static struct {
    unsigned doorbells, requests, signalled, inlined;
    struct ibv_sge last_part;
} seen;
static int (*real_post_send)(struct ibv_qp *, struct ibv_send_wr *, struct ibv_send_wr **);
static uint32_t inline_limit = UINT32_MAX;

static int watch_post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
    seen.doorbells++;
    for (const struct ibv_send_wr *request = first; request; request = request->next) {
        seen.requests++;
        seen.signalled += (request->send_flags & IBV_SEND_SIGNALED) != 0;
        seen.inlined += (request->send_flags & IBV_SEND_INLINE) != 0;
        if (request->num_sge)
            seen.last_part = request->sg_list[request->num_sge - 1];
    }
    return real_post_send(qp, first, bad);
}

static struct gw_verbs_link *inside(const struct end *end)
{
    return (struct gw_verbs_link *)end->link;
}

static struct end *connect_watched(void)
{
    struct end *end = host_connect(0);
    struct ibv_context_ops *ops = &inside(end)->qp->context->ops;
    real_post_send = ops->post_send;
    ops->post_send = watch_post_send;
    memset(&seen, 0, sizeof seen);
    return end;
}

struct ibv_qp *__real_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
struct ibv_qp *__wrap_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr);
struct ibv_qp *__wrap_ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
    errno = EINVAL;
    return attr->cap.max_inline_data > inline_limit ? NULL : __real_ibv_create_qp(pd, attr);
}

static long receiver_not_ready_count(void)
{
    char text[32] = "";
    FILE *file = fopen("/sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_rnr_err", "r");
    assert_non_null(file);
    assert_non_null(fgets(text, sizeof text, file));
    fclose(file);
    return strtol(text, NULL, 10);
}

static void exchange_at_random(unsigned steps)
{
    host_exchange_at_random(host_connect(0), steps);
    assert_int_equal(receiver_not_ready_count(), 0);
}

static void frames_of_every_size_arrive_in_order(void **state)
{
    (void)state;
    exchange_at_random(500);
}

static void the_smallest_window_never_stalls(void **state)
{
    (void)state;
    host_set("GW_VERBS_DEPTH", "8");
    host_set("GW_VERBS_INLINE", "0");
    host_set("GW_VERBS_MTU", "1024");
    exchange_at_random(1000);
}

static void a_lent_payload_is_not_copied_and_comes_back_when_idle(void **state)
{
    (void)state;
    struct end *end = connect_watched();
    end_send(end, 5000, true);
    driver->flush(end->side->queue);
    assert_int_equal(seen.last_part.addr, (uintptr_t)end_payload(end, 0));
    assert_int_equal(seen.last_part.length, 5000);
    /* The receiver is away, and nothing more is sent. */
    for (uint64_t deadline = host_deadline(); end->returned == 0; driver->poll(end->side->queue))
        assert_true(gw_now() < deadline);
}

static void a_burst_rings_once_and_is_seldom_signalled(void **state)
{
    (void)state;
    struct end *end = connect_watched();
    for (int i = 0; i < 6; i++)
        assert_int_equal(end_try_send(end, 64, false), 0);
    assert_int_equal(seen.doorbells, 0);
    driver->flush(end->side->queue);
    assert_int_equal(seen.doorbells, 1);
    assert_int_equal(seen.inlined, 6);
    assert_int_equal(seen.signalled, 0);

    /* In a ping-pong the credits ride on the frames. */
    for (int i = 6; i < 320; i++) {
        end_send(end, 64, false);
        end_settle(end);
        end_send(end->other, 64, false);
        end_settle(end);
    }
    assert_int_equal(seen.requests, 320);
    assert_int_equal(seen.signalled, 320 / 16);
}

static void the_inline_limit_is_probed(void **state)
{
    const uint32_t limits[][2] = {{101, 96}, {0, 0}};
    for (int i = 0; i < 2; i++) {
        inline_limit = limits[i][0];
        struct end *end = connect_watched();
        inline_limit = UINT32_MAX;
        assert_int_equal(inside(end)->tx.inline_bytes, limits[i][1]);
        end_send(end, 96 - GW_HEADER_BYTES, false);
        end_send(end, 97 - GW_HEADER_BYTES, false);
        end_settle(end);
        assert_int_equal(seen.inlined, limits[i][1] ? 1 : 0);
        host_close_sides(state);
    }
}

static bool are_credits_under_way(const struct end *end)
{
    const struct gw_verbs_receiver *rx = &inside(end->other)->rx;
    return inside(end)->tx.credits + rx->owed < rx->posted - rx->delivered;
}

static void only_a_busy_link_takes_much_memory(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    const struct side *receiver = end->other->side;
    end_send(end, 8, false);
    end_settle(end);
    /* The receives, the staging ring and the queue's spare. */
    assert_int_equal(HOST_BUFFERS - receiver->free_count, 8 + 2);
    for (int i = 0; i < 100; i++) {
        end_send(end, 8, false);
        end_settle(end);
        /* Credits that a busy host returns late would make even this sender ask for more. */
        UNTIL(!are_credits_under_way(end));
    }
    assert_int_equal(HOST_BUFFERS - receiver->free_count, 8 + 2);
    for (int i = 0; i < 600; i++)
        end_send(end, 8, false);
    end_settle(end);
    assert_int_equal(HOST_BUFFERS - receiver->free_count, 64 + 2);
}

static void an_absent_receiver_holds_the_sender_back(void **state)
{
    (void)state;
    struct end *end = host_connect(0);
    for (uint64_t until = gw_now() + 200000000; gw_now() < until;) {
        end_try_send(end, GW_PAYLOAD_MAX, true);
        driver->flush(end->side->queue);
        driver->poll(end->side->queue);
    }
    assert_in_range(end->sent, 1, 7);
    end_settle(end);
    assert_int_equal(receiver_not_ready_count(), 0);
}

static void kept_payloads_cost_the_link_nothing(void **state)
{
    (void)state;
    struct end *end = host_connect(0), *receiver = end->other;
    receiver->keeps = true;
    for (int i = 0; i < 100; i++)
        end_send(end, 3000, i % 2);
    end_settle(end);
    assert_int_equal(receiver->kept_count, 100);

    /* With the pool empty nothing can be kept, and the link still drains. */
    receiver->side->exhausted = true;
    for (int i = 0; i < 100; i++)
        end_send(end, 3000, false);
    end_settle(end);
    assert_int_equal(receiver->without_hold, 100);

    for (uint32_t i = 0; i < 100; i++) {
        uint32_t number = i * 37 % 100;
        assert_memory_equal(receiver->kept[number].payload, end_payload(end, number), 3000);
        assert_true(driver->release(receiver->link, receiver->kept[number].hold));
    }
    receiver->kept_count = 0;
}

static void frames_may_overtake_the_handshake(void **state)
{
    (void)state;
    host_open_sides();
    struct end *early = &sides[0].ends[0], *late = early->other;
    struct gw_reason why;
    assert_int_equal(end_open(early, &why), 0);
    assert_int_equal(end_open(late, &why), 0);
    end_hear(early);
    assert_int_equal(end_try_send(early, 0, false), -EAGAIN);
    end_hear(late);
    end_hear(early);
    while (end_try_send(early, 100, false) == 0)
        continue;
    end_settle(early);
    assert_int_equal(late->received, 7);
    assert_int_equal(end_try_send(late, 0, false), -EAGAIN);
    end_hear(late);
    end_send(early, 100, false);
    end_settle(early);
}

static bool is_readable(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) == 1;
}

static void a_sleeper_wakes_for_a_frame_on_any_link(void **state)
{
    (void)state;
    host_set("GW_VERBS_DEPTH", "1024"); /* so that each link has its own completion queue */
    struct end *ends[] = {host_connect(0), host_connect(1), host_connect(2)};
    assert_ptr_not_equal(inside(ends[0])->cq, inside(ends[2])->cq);
    struct gw_queue *queue = sides[1].queue;
    struct gw_sleep sleep;
    for (int round = 0; round < 6; round++) {
        struct end *end = ends[round % 3];
        while (!driver->arm(queue, &sleep) || is_readable(sleep.fd, 10)) {
            driver->disarm(queue);
            driver->poll(queue);
        }
        assert_int_equal(end_try_send(end, 10, false), 0);
        driver->flush(sides[0].queue);
        assert_true(is_readable(sleep.fd, 60000));
        driver->disarm(queue);
        assert_false(is_readable(sleep.fd, 0));

        /* The frame came before this arming, so no event will tell of it. */
        assert_false(driver->arm(queue, &sleep));
        driver->disarm(queue);
        assert_true(driver->poll(queue));
        assert_int_equal(end->other->received, end->sent);
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, host_close_sides)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(frames_of_every_size_arrive_in_order),
        TEST(the_smallest_window_never_stalls),
        TEST(a_lent_payload_is_not_copied_and_comes_back_when_idle),
        TEST(a_burst_rings_once_and_is_seldom_signalled),
        TEST(the_inline_limit_is_probed),
        TEST(only_a_busy_link_takes_much_memory),
        TEST(an_absent_receiver_holds_the_sender_back),
        TEST(kept_payloads_cost_the_link_nothing),
        TEST(frames_may_overtake_the_handshake),
        TEST(a_sleeper_wakes_for_a_frame_on_any_link),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + run_placement_tests();
}
