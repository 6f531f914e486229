/* The choice of port, GID and path, on descriptions of hardware that the guest does not have. */
#include <arpa/inet.h>
#include <errno.h>

#include "drivers/verbs/path.h"
#include "tests/drivers/verbs/host.h"

enum {
    V1 = IBV_GID_TYPE_ROCE_V1,
    V2 = IBV_GID_TYPE_ROCE_V2,
    EDR = 32,
    HDR = 64
};

static struct gw_verbs_options options;
static struct gw_verbs_endpoint endpoint;
static struct gw_reason why;
static struct ibv_gid_entry tables[8][8];
static size_t tables_used;

static int reset(void **state)
{
    (void)state;
    host_reset_settings();
    struct gw_device_config config = host_config();
    options = gw_verbs_read_options(&config);
    tables_used = 0;
    return 0;
}

static void add_gid(struct gw_verbs_port *port, uint32_t index, uint32_t type, const char *address)
{
    struct ibv_gid_entry *entry = &port->gids[port->gid_count++];
    *entry = (struct ibv_gid_entry){.gid_index = index, .gid_type = type};
    entry->ndev_ifindex = type == IBV_GID_TYPE_IB ? 0 : 4;
    assert_int_equal(inet_pton(AF_INET6, address, entry->gid.raw), 1);
}

static struct gw_verbs_port bare_port(const char *name, uint8_t link_layer)
{
    struct gw_verbs_port port = {
        .number = 1,
        .transport = IBV_TRANSPORT_IB,
        .attr = {.state = IBV_PORT_ACTIVE,
                 .max_mtu = IBV_MTU_4096,
                 .active_mtu = IBV_MTU_1024,
                 .max_msg_sz = 1 << 30,
                 .active_width = 2,
                 .active_speed = EDR,
                 .link_layer = link_layer},
        .gids = tables[tables_used++],
        .pkeys = {0xffff},
        .pkey_count = 1,
    };
    snprintf(port.device, sizeof port.device, "%s", name);
    return port;
}

/* The table of an mlx5 port with one IPv4 address, after some addresses came and went. */
static struct gw_verbs_port roce_port(const char *name)
{
    struct gw_verbs_port port = bare_port(name, IBV_LINK_LAYER_ETHERNET);
    add_gid(&port, 0, V1, "fe80::1");
    add_gid(&port, 1, V2, "fe80::1");
    add_gid(&port, 2, V2, "2001:db8::1");
    add_gid(&port, 3, V2, "::ffff:169.254.0.1");
    add_gid(&port, 6, V1, "::ffff:192.0.2.1");
    add_gid(&port, 7, V2, "::ffff:192.0.2.1");
    return port;
}

static struct gw_verbs_port infiniband_port(const char *name, uint16_t lid)
{
    struct gw_verbs_port port = bare_port(name, IBV_LINK_LAYER_INFINIBAND);
    port.attr.lid = lid;
    port.attr.active_mtu = IBV_MTU_4096;
    add_gid(&port, 0, IBV_GID_TYPE_IB, "fe80::2:c903:0:0");
    port.gids[0].gid.raw[15] = lid;
    return port;
}

static int choose(const struct gw_verbs_port *port)
{
    return gw_verbs_choose_endpoint(port, &options, NULL, &endpoint, &why);
}

static int plan(const struct gw_verbs_port *near, const struct gw_verbs_port *far,
                struct ibv_qp_attr *attr)
{
    assert_int_equal(choose(far), 0);
    struct gw_verbs_note hello = {.qp_number = 77, .first_psn = 99, .address = endpoint.address};
    assert_int_equal(choose(near), 0);
    return gw_verbs_plan_path(&endpoint, &hello, &options, attr, &why);
}

static void gids_rank_by_how_far_they_reach(void **state)
{
    (void)state;
    struct gw_verbs_port port = roce_port("mlx5_0");
    const int best_of_first[] = {[1] = 0, [2] = 1, [3] = 2, [4] = 2, [5] = 2, [6] = 7};
    for (port.gid_count = 6; port.gid_count > 0; port.gid_count--) {
        assert_int_equal(choose(&port), 0);
        assert_int_equal(endpoint.gid_index, best_of_first[port.gid_count]);
    }
    assert_int_equal(choose(&port), -EADDRNOTAVAIL);
    assert_says(why.text, "give its interface an IP address");
}

static void a_gid_needs_an_interface_and_a_small_index(void **state)
{
    (void)state;
    struct gw_verbs_port port = roce_port("mlx5_0");
    port.gids[5].ndev_ifindex = 0;
    add_gid(&port, 300, V2, "::ffff:192.0.2.9");
    assert_int_equal(choose(&port), 0);
    assert_int_equal(endpoint.gid_index, 2);
}

static void the_control_address_breaks_a_tie(void **state)
{
    (void)state;
    struct gw_verbs_port port = roce_port("mlx5_0");
    add_gid(&port, 9, V2, "::ffff:198.51.100.1");
    struct sockaddr_storage hint = {.ss_family = AF_INET};
    inet_pton(AF_INET, "198.51.100.1", &((struct sockaddr_in *)&hint)->sin_addr);
    assert_int_equal(gw_verbs_choose_endpoint(&port, &options, &hint, &endpoint, &why), 0);
    assert_int_equal(endpoint.gid_index, 9);

    hint.ss_family = AF_INET6;
    inet_pton(AF_INET6, "2001:db8::1", &((struct sockaddr_in6 *)&hint)->sin6_addr);
    assert_int_equal(gw_verbs_choose_endpoint(&port, &options, &hint, &endpoint, &why), 0);
    assert_int_equal(endpoint.gid_index, 7);
}

static void a_named_gid_is_used_or_refused(void **state)
{
    (void)state;
    struct gw_verbs_port port = roce_port("mlx5_0");
    options.gid_index = 6;
    assert_int_equal(choose(&port), 0);
    assert_int_equal(endpoint.gid_index, 6);
    assert_string_equal(gw_verbs_address_text(&endpoint.address).text, "RoCE v1 192.0.2.1");
    options.gid_index = 4;
    assert_int_equal(choose(&port), -EADDRNOTAVAIL);
    assert_says(why.text, "GW_VERBS_GID_INDEX");
}

static void ports_rank_by_kind_then_speed_then_name(void **state)
{
    (void)state;
    struct gw_verbs_port ports[] = {
        roce_port("a_soft"), roce_port("b_no_ip"), roce_port("mlx5_10"),
        roce_port("mlx5_2"), roce_port("x_fast"),  infiniband_port("y_ib", 3),
    };
    ports[0].software = true;
    ports[0].attr.active_speed = ports[1].attr.active_speed = ports[4].attr.active_speed = HDR;
    ports[1].gid_count = 2;
    assert_int_equal(gw_verbs_port_mbps(&ports[4].attr), 200000);
    for (int best = 5; best >= 0; best--) {
        assert_int_equal(gw_verbs_choose_port(ports, 6, &options, &why), best);
        ports[best].attr.state = IBV_PORT_DOWN;
    }
    assert_int_equal(gw_verbs_choose_port(ports, 6, &options, &why), -ENETDOWN);
    assert_says(why.text, "mlx5_2 port 1 is down");
}

static void nearness_decides_between_equal_ports(void **state)
{
    (void)state;
    struct gw_verbs_port ports[] = {roce_port("mlx5_0"), roce_port("mlx5_1"), roce_port("mlx5_2")};
    ports[0].distance = 32;
    ports[1].distance = 12;
    ports[2].distance = 10;
    assert_int_equal(gw_verbs_choose_port(ports, 3, &options, &why), 2);
    ports[2].attr.active_width = 1;
    assert_int_equal(gw_verbs_choose_port(ports, 3, &options, &why), 1);
}

static void a_named_port_never_falls_back(void **state)
{
    (void)state;
    struct gw_verbs_port ports[] = {roce_port("mlx4_0"), roce_port("mlx4_0"),
                                    infiniband_port("mlx5_0", 1)};
    ports[1].number = 2;
    options.device = "mlx4_0";
    assert_int_equal(gw_verbs_choose_port(ports, 3, &options, &why), 0);
    options.port = 2;
    assert_int_equal(gw_verbs_choose_port(ports, 3, &options, &why), 1);
    ports[1].attr.state = IBV_PORT_DOWN;
    assert_int_equal(gw_verbs_choose_port(ports, 3, &options, &why), -ENETDOWN);
    options.device = "mlx4";
    assert_int_equal(gw_verbs_choose_port(ports, 3, &options, &why), -ENODEV);
    assert_says(why.text, "mlx4_0 port 1, mlx4_0 port 2, mlx5_0 port 1");
}

static void unusable_ports_name_the_remedy(void **state)
{
    (void)state;
    struct gw_verbs_port port = infiniband_port("mlx5_0", 0);
    port.attr.state = IBV_PORT_INIT;
    assert_int_equal(choose(&port), -ENETDOWN);
    assert_says(why.text, "opensm");
    port = roce_port("efa_0");
    port.transport = IBV_TRANSPORT_UNSPECIFIED;
    assert_int_equal(choose(&port), -EOPNOTSUPP);
    assert_says(why.text, "EFA");
    port.transport = IBV_TRANSPORT_IWARP;
    assert_int_equal(choose(&port), -EOPNOTSUPP);
    assert_says(why.text, "iWARP");
    port = roce_port("tiny_0");
    port.attr.max_msg_sz = GW_PAYLOAD_MAX;
    assert_true(choose(&port) < 0);
    assert_says(why.text, "64 KiB");
}

static void roce_paths_can_be_routed(void **state)
{
    (void)state;
    struct gw_verbs_port near = roce_port("mlx5_0"), far = roce_port("mlx5_0");
    near.attr.active_mtu = IBV_MTU_4096;
    far.gids[5].gid.raw[15] = 2;
    options.traffic_class = 106;
    struct ibv_qp_attr attr;
    assert_int_equal(plan(&near, &far, &attr), 0);
    assert_true(attr.ah_attr.is_global);
    assert_int_equal(attr.ah_attr.grh.sgid_index, 7);
    assert_memory_equal(attr.ah_attr.grh.dgid.raw, far.gids[5].gid.raw, 16);
    assert_int_equal(attr.ah_attr.grh.hop_limit, 255);
    assert_int_equal(attr.ah_attr.grh.traffic_class, 106);
    assert_int_equal(attr.path_mtu, IBV_MTU_1024);
    assert_int_equal(attr.dest_qp_num, 77);
    assert_int_equal(attr.rq_psn, 99);
    options.mtu = 512;
    assert_int_equal(plan(&near, &far, &attr), 0);
    assert_int_equal(attr.path_mtu, IBV_MTU_512);
}

static void infiniband_paths_go_by_lid(void **state)
{
    (void)state;
    struct gw_verbs_port near = infiniband_port("mlx5_0", 3), far = infiniband_port("mlx5_0", 8);
    near.number = 2;
    far.attr.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
    options.service_level = 5;
    struct ibv_qp_attr attr;
    assert_int_equal(plan(&near, &far, &attr), 0);
    assert_false(attr.ah_attr.is_global);
    assert_int_equal(attr.ah_attr.dlid, 8);
    assert_int_equal(attr.ah_attr.sl, 5);
    assert_int_equal(attr.ah_attr.port_num, 2);
    assert_int_equal(attr.path_mtu, IBV_MTU_4096);

    far.attr.flags = IBV_QPF_GRH_REQUIRED;
    assert_int_equal(plan(&near, &far, &attr), 0);
    assert_true(attr.ah_attr.is_global);
    assert_int_equal(attr.ah_attr.dlid, 8);
    assert_memory_equal(attr.ah_attr.grh.dgid.raw, far.gids[0].gid.raw, 16);
}

static void partitions_must_admit_both_ends(void **state)
{
    (void)state;
    struct gw_verbs_port near = infiniband_port("mlx5_0", 3), far = infiniband_port("mlx5_0", 8);
    memcpy(near.pkeys, (uint16_t[]){0x7fff, 0x8000, 0x8012}, 6);
    near.pkey_count = 3;
    struct ibv_qp_attr attr;
    assert_int_equal(plan(&near, &far, &attr), -ENETUNREACH);
    assert_int_equal(endpoint.pkey_index, 2);
    assert_says(why.text, "different partitions");
    options.pkey_index = 0;
    assert_int_equal(plan(&near, &far, &attr), 0);
    far.pkeys[0] = 0x7fff;
    assert_int_equal(plan(&near, &far, &attr), -ENETUNREACH);
    assert_says(why.text, "limited members");
    options.pkey_index = 1;
    assert_int_equal(choose(&near), -EADDRNOTAVAIL);
}

static void unlike_fabrics_are_refused_at_once(void **state)
{
    (void)state;
    struct gw_verbs_port roce = roce_port("mlx5_0"), ipv6 = roce_port("mlx5_0");
    struct gw_verbs_port near = infiniband_port("mlx5_1", 3), far = infiniband_port("mlx5_1", 4);
    ipv6.gid_count = 3;
    far.gids[0].gid.raw[7] = 1;
    struct ibv_qp_attr attr;
    assert_int_equal(plan(&roce, &near, &attr), -ENETUNREACH);
    assert_says(why.text, "RoCE v2 192.0.2.1 cannot reach the peer's InfiniBand LID 3");
    assert_int_equal(plan(&roce, &ipv6, &attr), -ENETUNREACH);
    assert_says(why.text, "one family");
    assert_int_equal(plan(&near, &far, &attr), -ENETUNREACH);
    assert_says(why.text, "subnets");
}

static int parse(struct gw_verbs_note note, size_t bytes, enum gw_verbs_note_kind expected)
{
    struct gw_verbs_note parsed;
    return gw_verbs_parse_note(&(struct gw_note){.data = &note, .bytes = bytes}, expected, &parsed,
                               &why);
}

static void malformed_notes_are_refused(void **state)
{
    (void)state;
    struct gw_verbs_port port = roce_port("mlx5_0");
    assert_int_equal(choose(&port), 0);
    struct gw_verbs_note good = {GW_VERBS_VERSION, GW_VERBS_HELLO, 0, 1, 2, endpoint.address};
    assert_int_equal(parse(good, sizeof good, GW_VERBS_HELLO), 0);
    assert_int_equal(parse(good, sizeof good - 1, GW_VERBS_HELLO), -EPROTO);
    assert_int_equal(parse(good, sizeof good, GW_VERBS_READY), -EPROTO);

    struct gw_verbs_note bad[] = {good, good, good, good, good, good, good};
    bad[0].version++;
    bad[1].qp_number = bad[2].first_psn = 1 << 24;
    bad[3].address.mtu = 0;
    bad[4].address.mtu = IBV_MTU_4096 + 1;
    bad[5].address.link_layer = 9;
    bad[6].address.message_max = 0;
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        assert_int_equal(parse(bad[i], sizeof good, GW_VERBS_HELLO), -EPROTO);

    good.kind = GW_VERBS_READY;
    for (good.credits = 0; good.credits < 2 * GW_VERBS_DEPTH_MAX; good.credits++)
        assert_int_equal(parse(good, sizeof good, GW_VERBS_READY) == 0,
                         good.credits >= 8 && good.credits <= 1024);
}

static void the_ack_timeout_follows_the_peer_timeout(void **state)
{
    (void)state;
    struct gw_device_config config = host_config();
    const uint64_t milliseconds[] = {100, 3000, 10000, 3600000};
    const int powers[] = {14, 16, 18, 18};
    for (int i = 0; i < 4; i++) {
        config.peer_timeout = milliseconds[i] * 1000000;
        assert_int_equal(gw_verbs_read_options(&config).ack_timeout, powers[i]);
    }
    host_set("GW_VERBS_ACK_TIMEOUT", "22");
    assert_int_equal(gw_verbs_read_options(&config).ack_timeout, 22);
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(gids_rank_by_how_far_they_reach),
        TEST(a_gid_needs_an_interface_and_a_small_index),
        TEST(the_control_address_breaks_a_tie),
        TEST(a_named_gid_is_used_or_refused),
        TEST(ports_rank_by_kind_then_speed_then_name),
        TEST(nearness_decides_between_equal_ports),
        TEST(a_named_port_never_falls_back),
        TEST(unusable_ports_name_the_remedy),
        TEST(roce_paths_can_be_routed),
        TEST(infiniband_paths_go_by_lid),
        TEST(partitions_must_admit_both_ends),
        TEST(unlike_fabrics_are_refused_at_once),
        TEST(malformed_notes_are_refused),
        TEST(the_ack_timeout_follows_the_peer_timeout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
