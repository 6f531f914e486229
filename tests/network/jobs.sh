#!/usr/bin/env bash
# Whole jobs on the four hosts of hosts.sh, inside which this runs. $CONFORMANCE is that suite.
# shellcheck source=tests/network/common.sh
source "$(dirname "$0")/common.sh"

# The hosts have no RDMA of their own, whatever the real one has.
export GW_VERBS_DEVICE=absent

with_strict_verbs() {
    local folder
    folder=$(dirname "$GRADWIRE")/tests/drivers/verbs/strict
    need "the verbs driver" test -e "$folder/gradwire-verbs.so"
    export GW_MODULE_DIR=$folder GW_VERBS_DEVICE=strict_roce0 STRICT_FABRIC=$HOSTS
}

# across STATUS RANKS DRIVER SUBCOMMAND...
across() {
    expect "$1" "$LAUNCH" run -n "$2" --driver "$3" -- "$GRADWIRE" "${@:4}"
}

SMALL_BENCH=(bench allreduce -s "8,1M" -i 2 -w 1 --json)

# trains_as_on_one_host RANKS DRIVER DRIVERS_SEEN OPTION...
trains_as_on_one_host() {
    need "the package dataset-fashion-mnist" test -d /usr/share/datasets/fashion-mnist
    local train=(train --json --hidden 32 --batch 8 --train-samples 100 --test-samples 20
        --epochs 2 "${@:4}")
    expect 0 "$GRADWIRE" "${train[@]}" -n "$1" --driver shm
    local hash
    hash=$(jq -es last.parameter_hash out)
    across 0 "$1" "$2" "${train[@]}"
    holds "last | .parameter_hash == $hash and (.driver | split(\"+\") | sort) == $3"
    holds 'last.device | split("+") | sort == ["eth0", "memory"]'
}

# conforms DRIVER OPTION...
conforms() {
    timeout 800 "$CONFORMANCE" --launcher "$LAUNCH" --scale 16 --patience 2 --driver "$@" \
        >out 2>err || fail "the conformance suite failed on $*"
}

# ---- Choosing drivers ----

test_auto_falls_back_to_tcp_and_says_so_once() {
    across 0 8 auto "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and .driver == "tcp+shm" and .device == "eth0+memory")'
    if compgen -G '/sys/class/infiniband/*' >/dev/null; then
        same "$(grep -c 'falling back to tcp.*cannot use verbs: .' err)/$(wc -l <err)" 8/8
    else
        same "$(grep -c 'no RDMA device.*GW_DRIVER=shm,tcp' err)/$(wc -l <err)" 4/4
    fi
}

test_auto_takes_verbs_and_names_the_rank_that_cannot() {
    with_strict_verbs
    across 0 4 auto "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and .driver == "verbs+shm" and .device == "strict_roce0:1+memory")'
    lacks err .
    VERBS_DEVICE_ON_3=absent across 0 4 auto "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and (.driver | split("+") | sort) == ["shm", "tcp", "verbs"])'
    local warning='falling back to tcp .* rank 3 cannot use verbs: no RDMA port matches'
    has err "rank 0: $warning"
    same "$(grep -c "$warning" err)/$(wc -l <err)" 4/4
}

test_named_drivers_are_used_without_a_warning() {
    across 0 3 shm,tcp "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and .driver == "tcp+shm")'
    lacks err .
    across 0 3 tcp "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and .driver == "tcp" and .device == "eth0+lo")'
    DRIVER_ON_2=tcp across 0 3 auto "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and .driver == "tcp+shm")'
    lacks err .
}

test_a_named_driver_never_falls_back() {
    across 1 2 shm "${SMALL_BENCH[@]}"
    has err 'shm needs both ranks on one host.*shm,tcp'
    across 1 2 shm,verbs "${SMALL_BENCH[@]}"
    has err 'the verbs driver cannot run here'
    DRIVER_ON_2=shm,udp across 1 2 auto "${SMALL_BENCH[@]}"
    has err 'GW_DRIVER is (auto on rank 0 and shm,udp|shm,udp on rank 1 and auto)'
}

# As in a data centre that routes down to the host.
test_the_device_is_that_of_the_route_and_not_of_the_address() {
    nsenter --net="$HOSTS/0" ip address add 198.18.9.10/32 dev lo
    ip route add 198.18.9.10/32 via 198.18.1.10
    trap 'nsenter --net="$HOSTS/0" ip address del 198.18.9.10/32 dev lo' EXIT
    local driver
    for driver in tcp udp; do
        ADDRESS_ON_0=198.18.9.10 across 0 2 $driver "${SMALL_BENCH[@]}"
        holds 'all(.wrong == 0 and .device == "eth0")'
    done
    UDP_ADDRESS_ON_0=198.18.9.10 across 0 2 udp "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0 and .device == "eth0")'
}

# ---- Networks that are in the way ----

test_a_firewall_is_named_and_a_port_range_gets_through() {
    filter 'tcp dport { 29400, 31000-31019 } accept' 'tcp flags & (syn | ack) == syn drop'
    GW_PORT_RANGE=31000-31019 GW_LANES=2 across 0 4 tcp "${SMALL_BENCH[@]}"
    holds 'all(.wrong == 0)'
    # Now it drops each data connection's knock, which is its only segment of 16 bytes.
    nft insert rule inet filter passing 'tcp flags & psh == psh ip length 68 drop'
    GW_PORT_RANGE=31000-31019 GW_PEER_TIMEOUT=1 across 1 2 tcp "${SMALL_BENCH[@]}"
    has err 'no tcp connection to rank 0 at 198.18.1.10 port 310.*firewall'
}

# Heartbeats and small messages get through, and full packets vanish without a word.
test_a_black_hole_for_long_packets_is_named() {
    filter 'meta length > 1400 drop'
    GW_PEER_TIMEOUT=1 across 1 2 tcp bench bandwidth -s 1M -i 2 -w 1
    has err 'took none of the tcp data.*MTU'
}

test_rounds_stay_connected_when_every_rank_loses_a_link() {
    trap 'nft delete table inet filter &>/dev/null' EXIT
    FAULT_CUT=$(dirname "$LAUNCH")/cut.sh conforms shm,udp 'lost_links_*'
}

test_lost_packets_are_counted() {
    filter 'meta length > 1000 numgen inc mod 40 == 7 drop'
    conforms tcp lossy_links_count_retransmits
    conforms udp lossy_links_count_retransmits
    need_dpdk
    conforms dpdk lossy_links_count_retransmits
}

# ---- The trainer ----

test_training_on_shm_and_tcp() {
    trains_as_on_one_host 8 auto '["shm", "tcp"]' --graph full --codec int8
}

test_training_on_shm_udp_and_dpdk() {
    need_dpdk
    DRIVER_ON_3=shm,dpdk trains_as_on_one_host 6 shm,udp '["shm", "udp"]' --algorithm allreduce
}

test_training_over_ipv6() {
    need_ipv6
    FAMILY=6 GW_LANES=2 trains_as_on_one_host 5 shm,tcp '["shm", "tcp"]' --algorithm allreduce
}

# ---- The conformance suite ----

test_some_cases_conform_on_shm_and_tcp() {
    conforms auto message_lengths gossip_ring_5 killed_during_barrier close_delivers_what_was_sent
}

test_some_cases_conform_on_the_ipv6_loopback() {
    need_ipv6
    GW_ADDRESS=::1 conforms tcp --launcher "$GRADWIRE" message_lengths gossip_ring_5
}

all_cases_conform_on_shm_and_tcp() {
    conforms auto --max-ranks 17
}

all_cases_conform_on_shm_and_tcp_over_ipv6() {
    need_ipv6
    FAMILY=6 conforms shm,tcp --max-ranks 17
}

all_cases_conform_on_shm_verbs_and_tcp() {
    with_strict_verbs
    VERBS_DEVICE_ON_3=absent conforms auto --max-ranks 17
}

all_cases_conform_on_shm_udp_and_dpdk() {
    need_dpdk
    DRIVER_ON_3=shm,dpdk conforms shm,udp --max-ranks 7
}

run_tests "$@"
