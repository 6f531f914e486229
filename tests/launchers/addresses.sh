#!/usr/bin/env bash
# The address that a rank tells the others, and what it says when one will not do.
# shellcheck source=tests/launchers/ranks.sh
source "$(dirname "$0")/ranks.sh"

need_ipv6() {
    add_ipv6 || skip "the kernel has no IPv6"
    trap 'remove_ipv6; name_hosts' EXIT
}

test_rank_zero_is_reached_though_its_name_is_loopback_to_itself() {
    job GW_RENDEZVOUS=node1:7000
    only_uses '^198\.18\.0\.'
    job GW_RENDEZVOUS=node1:7000 GW_DRIVER=udp
}

test_a_rank_takes_the_route_to_rank_zero() {
    job GW_RENDEZVOUS=198.18.1.1:7000
    only_uses '^198\.18\.1\.'
}

test_a_job_on_localhost_stays_on_loopback() {
    start node1 GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=localhost:7000 GW_DRIVER=udp "$PROBE" ss -Htuln
    start node1 GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=localhost:7000 GW_DRIVER=udp "$PROBE"
    finish 2
    same "$(awk '/^(tcp|udp)/ { sub(/:[0-9]+$/, "", $5); print $5 }' out | sort -u)" 127.0.0.1
}

test_interfaces_can_be_chosen_or_excluded() {
    local list
    for list in ib =ib0 'wl,ib,eth' ^eth '^=eth0,docker0'; do
        job GW_RENDEZVOUS=node1:7000 GW_INTERFACE="$list"
        only_uses '^198\.18\.1\.'
    done
    refused node2 'GW_INTERFACE==ib leaves no interface.*choose from: lo, docker0, eth0, ib0$' \
        GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=node1:7000 GW_INTERFACE==ib
    refused node2 'loopback address, but rank 0 is on another host' \
        GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=node1:7000 GW_INTERFACE=lo
}

test_with_a_callback_ranks_pass_over_docker_and_follow_rank_zero() {
    mkdir first second
    job PROBE_FOLDER=first
    only_uses '^198\.18\.0\.'
    rm out
    start node1 GW_RANK=0 GW_SIZE=2 PROBE_FOLDER=second GW_INTERFACE=ib "$PROBE"
    start node2 GW_RANK=1 GW_SIZE=2 PROBE_FOLDER=second "$PROBE" "${SHOW_SOCKETS[@]}"
    finish 2
    only_uses '^198\.18\.1\.'
}

test_ipv6() {
    need_ipv6
    job 'GW_RENDEZVOUS=[fd00::1]:7000'
    only_uses '^\[fd00::'
    # Rank 0's host now listens for both families, and its peers come by either.
    local driver
    for driver in auto udp; do
        name_hosts
        job GW_RENDEZVOUS=node1:7000 GW_DRIVER=$driver
        sed 's/^198.18.0.1 /fd00::1 /' /run/hosts.node2 >changed && cat changed >/run/hosts.node2
        sed 's/^198.18.0.1 /fd00::1 /' /run/hosts.node3 >changed && cat changed >/run/hosts.node3
        job GW_RENDEZVOUS=node1:7000 GW_DRIVER=$driver
        only_uses '^\[fd00::'
    done
    refused node1 'IPv6 in \[brackets\]' GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=fd00::1:7000
}

test_a_name_may_resolve_late_or_to_an_old_address() {
    trap name_hosts EXIT
    echo '198.18.0.99 head' >>/run/hosts.node3
    start node1 GW_RANK=0 GW_SIZE=3 GW_RENDEZVOUS=head:7000 "$PROBE"
    start node2 GW_RANK=1 GW_SIZE=3 GW_RENDEZVOUS=head:7000 "$PROBE"
    start node3 GW_RANK=2 GW_SIZE=3 GW_RENDEZVOUS=head:7000 "$PROBE"
    eventually eval "\"$ON\" node3 ss -Htn dst 198.18.0.99 | grep -q ."
    local host
    for host in node1 node2 node3; do
        echo '198.18.0.1 head' >/run/hosts.$host
    done
    finish 3
    expect 1 "$ON" node2 GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=tail:7000 GW_CONNECT_TIMEOUT=0.1 "$PROBE"
    has err '"tail" of GW_RENDEZVOUS was not found'
}

test_all_listening_stays_in_the_port_range() {
    local driver
    for driver in auto udp; do
        job GW_RENDEZVOUS=node1 GW_JOB=a GW_PORT_RANGE=5000-5011 GW_DRIVER=$driver GW_LANES=2
        has out '^tcp +LISTEN'
        same "$(awk '$2 == "LISTEN" || $2 == "UNCONN" { print $5 }' out |
            grep -Evc ':50(0[0-9]|1[01])$')" 0
    done
    has out '^udp +UNCONN'
}

test_listeners_leave_the_ports_of_the_rendezvous_and_the_store() {
    local pair=(GW_SIZE=2 GW_RENDEZVOUS=node1:5000 GW_DRIVER=udp MASTER_PORT=5001)
    start node1 GW_RANK=0 "${pair[@]}" GW_PORT_RANGE=5000-5002 "$PROBE" ss -Htln
    start node2 GW_RANK=1 "${pair[@]}" "$PROBE"
    finish 2
    has out ':5002 '
    refused node1 'every TCP port from 5000 to 5001 is busy.*widen GW_PORT_RANGE' \
        GW_RANK=0 "${pair[@]}" GW_PORT_RANGE=5000-5001
}

test_a_busy_port_is_named() {
    occupy node1 7000
    refused node1 'port of the rendezvous node1:7000 .*already in use; set GW_RENDEZVOUS to a free' \
        GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=node1:7000
    refused node1 "it is MASTER_PORT, where PyTorch's store listens" \
        GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=198.18.0.1:7000 MASTER_PORT=7000
}

test_an_address_of_another_host_is_named() {
    refused node1 "rendezvous node2:7000 \(198.18.0.2\) is not an address of rank 0's host; start" \
        GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=node2:7000
    refused node2 '198.18.0.3 is not an address of this host; set GW_ADDRESS' \
        GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=node1:7000 GW_ADDRESS=198.18.0.3
    refused node2 'no route to the rendezvous 198.18.9.1:7000' \
        GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=198.18.9.1:7000
}

test_an_address_that_refuses_a_peer_is_named() {
    start node1 GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=198.18.0.1:7000 GW_ADDRESS=127.0.1.1 \
        GW_PEER_TIMEOUT=1 "$PROBE"
    mkdir guest
    (cd guest && refused node2 'rank 0 .* refuses rank 1 at 127.0.1.1:[0-9]+; .*GW_ADDRESS' \
        GW_RANK=1 GW_SIZE=2 GW_RENDEZVOUS=198.18.0.1:7000) || exit
    ! wait "${started[0]}" || fail "rank 0 succeeded alone"
}

test_a_malformed_rendezvous_is_named() {
    local place
    for place in node1 node1: :7000 node1:0 node1:65536 node1:7x '[::1' '[::1]7000' node1:9-8; do
        refused node1 'GW_RENDEZVOUS is .*set it to host:port' GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS="$place"
    done
    refused node1 'at most 16 ports' GW_RANK=0 GW_SIZE=2 GW_RENDEZVOUS=node1:7000-7016
}

run_tests "$@"
