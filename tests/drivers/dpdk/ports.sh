#!/usr/bin/env bash
# What the driver makes of each model of the strict fake. Runs inside `switch.sh bifurcated`.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../../cli/harness.sh"
launcher=$(dirname "$(readlink -f "$0")")/launcher.sh

# The addresses and MTUs below must never reach a real host's interfaces.
[[ ${PORTS:-} == net_strict0* ]] || fail "run this through switch.sh"

# job STATUS MODEL MODEL: two ranks average a vector, and check the result.
job() {
    local first=rank2
    [[ $2 != bifurcated ]] || first=rank0
    # The kernel has rank 0's address, and would answer for it too.
    [[ $2 == bifurcated ]] || ip address flush dev rank0
    trap 'ip address replace 198.18.0.1/24 dev rank0' EXIT
    PORTS="net_strict0,iface=$first,model=$2 net_strict0,iface=rank1,model=$3" GW_LOG=debug \
        expect "$1" "$launcher" run -n 2 --driver dpdk -- \
        "$GRADWIRE" bench average -s 2M -i 2 -w 1 --json
    (($1 != 0)) || holds 'all(.wrong == 0)'
}

test_rules_steer_and_a_hash_is_sorted() {
    GW_LANES=4 GW_DATAGRAM_MTU=9000 job 0 steering hashing
    has err 'steering has MTU 9000, 4 queue pairs of 1024 packets \(steered by flow rules'
    has err 'hashing has MTU 9000, 4 queue pairs of 512 packets \(sorted in software'
    same "$(grep -c 'checksum offload on' err)" 2
    has err 'with packets of 8972 bytes'
    lacks err 'does not follow'
}

test_lanes_share_few_queues_and_a_full_table_is_given_up() {
    GW_LANES=4 GW_DATAGRAM_MTU=9000 job 0 bare cramped
    has err 'an MTU of only 1500'
    has err 'bare has MTU 1500, 2 queue pairs of 256 packets \(sorted .* offload off'
    has err 'cramped has MTU 9000, 4 queue pairs .*sorted in software'
}

test_a_frame_that_comes_in_two_buffers_is_taken() {
    local lanes
    for lanes in 1 2; do
        GW_LANES=$lanes GW_DATAGRAM_MTU=9000 job 0 cramped cramped
        has err 'with packets of 8972 bytes'
    done
}

test_the_kernel_shares_a_port_and_broken_rules_are_noticed() {
    GW_LANES=2 job 0 bifurcated misdirecting
    has err 'bifurcated has MTU 9000, 2 queue pairs .*isolated by flow rules'
    same "$(grep -c 'does not follow its flow rules' err)" 1
}

test_offloads_can_be_turned_off() {
    GW_LANES=2 GW_DPDK_OFFLOAD=none job 0 bifurcated steering
    has err 'isolated by flow rules\), checksum offload off'
    has err 'sorted in software\), checksum offload off'
}

# alone ARGUMENTS ADDRESS: one rank fails to open its port.
alone() {
    GW_DRIVER=dpdk GW_DPDK_PORT=net_strict0,$1 GW_DPDK_ADDRESS=$2 \
        expect 1 "$GRADWIRE" run -n 2 -- "$GRADWIRE" bench barrier -i 1
}

test_an_address_that_the_kernel_lacks_is_named() {
    alone iface=rank0,model=bifurcated 198.18.0.9/24
    has err 'ip address add 198.18.0.9/24 dev rank0'
}

test_two_ranks_cannot_take_the_same_udp_port() {
    alone iface=rank0,model=bifurcated 198.18.0.1/24
    has err 'UDP port 47800 of rank0: Address already in use; choose another GW_DPDK_UDP_PORT'
}

test_a_port_without_a_link_is_named() {
    GW_CONNECT_TIMEOUT=1 alone iface=rank1,model=steering,link=down 198.18.0.2/24
    has err 'has no link after 1 s; check its cable'
}

test_a_link_that_fails_later_is_named() {
    GW_PEER_TIMEOUT=1 job 1 steering,link=brief steering,link=brief
    has err 'the DPDK port has lost its link; check its cable'
}

# The fake aborts if such a port is closed.
test_a_port_that_the_program_runs_is_left_alone() {
    local model
    for model in steering bifurcated; do
        GW_DRIVER=dpdk GW_DPDK_PORT=net_strict0,iface=rank0,model=$model,owner=program \
            GW_DPDK_ADDRESS=198.18.0.1/24 expect 1 "$GRADWIRE" bench barrier -i 1
        has err 'the program has started the DPDK port'
    done
}

# info_on_mlx5 WRAPPER...: in a sysfs whose only PCI device is one. Nothing opens it.
info_on_mlx5() {
    # shellcheck disable=SC2016 # for the inner shell
    GW_DPDK_PORT=3b:00.0 GW_DPDK_ADDRESS=198.18.0.1/24 expect 0 unshare --mount sh -ec '
        mount -t tmpfs none /sys/bus
        device=/sys/bus/pci/devices/0000:3b:00.0
        mkdir -p $device && ln -s pci $device/subsystem && ln -s mlx5_core $device/driver
        exec "$@"' sh "$@" "$GRADWIRE" info --json
}

test_the_rights_that_mlx5_needs_are_named() {
    info_on_mlx5 setpriv --bounding-set -net_raw --inh-caps -all
    has out 'needs CAP_NET_RAW'
    info_on_mlx5 prlimit --memlock=65536 setpriv --bounding-set -ipc_lock --inh-caps -all
    has out '3b:00.0 needs at least 16 MiB of locked memory'
}

# The kernel drops a packet with a wrong checksum, so this checks the fake's sums as well.
test_the_kernel_accepts_offloaded_checksums() {
    cat >rank <<'RANK'
if [ "$GW_RANK" = 0 ]; then
    export GW_DRIVER=udp GW_UDP_ADDRESS=198.18.0.1
else
    export GW_DRIVER=dpdk GW_DPDK_ADDRESS=198.18.0.2/24
    export GW_DPDK_PORT=net_strict0,iface=rank1,model=steering
fi
exec "$@"
RANK
    expect 0 "$GRADWIRE" run -n 2 -- sh rank "$GRADWIRE" bench average -s 9996 -i 2 -w 1 --json
    holds 'all(.wrong == 0)'
}

run_tests "$@"
