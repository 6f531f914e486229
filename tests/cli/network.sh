#!/usr/bin/env bash
# The virtual network that `gradwire run` lays out for the dpdk driver.
# shellcheck disable=SC2016 # the ranks expand their own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"
PATH=$PATH:/usr/sbin:/sbin

SHOW='echo "$GW_RANK ${GW_DPDK_ADDRESS-none} $GW_DPDK_PORT $(readlink /proc/self/ns/net)"'

need_user_namespaces() {
    "$@" unshare --map-root-user --net true 2>/dev/null || skip "user namespaces are not allowed"
}

need_a_namespace() {
    unshare --net true 2>/dev/null || need_user_namespaces
}

test_two_ranks_share_a_memif_socket_of_their_own() {
    expect 0 env GW_DRIVER=dpdk "$GRADWIRE" run -n 2 sh -c "$SHOW"
    has out '^0 198.18.0.1/16 net_memif0,role=server,'
    has out '^1 198.18.0.2/16 net_memif0,role=client,'
    same "$(cut -d ' ' -f 4 out | sort -u)" "$(readlink /proc/self/ns/net)"
    local socket
    socket=$(grep -o 'socket=[^,]*' out | sort -u)
    same "$(wc -l <<<"$socket")" 1
    expect 0 "$GRADWIRE" run -n 2 --driver dpdk sh -c "$SHOW"
    lacks out "$socket"
}

test_a_configured_port_is_left_alone() {
    expect 0 env GW_DPDK_PORT=mine "$GRADWIRE" run -n 3 --driver dpdk sh -c "$SHOW"
    same "$(cut -d ' ' -f 2- out | sort -u)" "none mine $(readlink /proc/self/ns/net)"
}

test_more_ranks_get_a_bridge_in_a_private_namespace() {
    need_a_namespace
    expect 0 "$GRADWIRE" run -n 3 --driver dpdk sh -c "$SHOW"
    has out '^2 198.18.0.3/16 net_af_packet0,iface=rank2'
    same "$(cut -d ' ' -f 4 out | sort -u | wc -l)" 1
    ! grep -qF "$(readlink /proc/self/ns/net)" out || fail "the job is in our namespace"

    expect 0 "$GRADWIRE" run -n 3 --driver dpdk sh -c '[ $GW_RANK != 0 ] || ip -json link'
    holds '.[0] | map(select(.flags | index("UP")).ifname) | contains(["lo", "rank0", "rank2"])'
    holds '.[0] | map(select(.master == "bridge").link) | sort == ["rank0", "rank1", "rank2"]'
}

test_shm_beside_dpdk_carries_a_job_on_one_host() {
    need_a_namespace
    [[ -e $(dirname "$GRADWIRE")/gradwire-dpdk.so ]] || skip "the dpdk driver was not built"
    local ranks
    for ranks in 2 3; do
        expect 0 "$GRADWIRE" run -n $ranks --driver shm,dpdk -- \
            "$GRADWIRE" bench allreduce -s 8,1M -i 2 -w 1 --json
        holds 'all(.wrong == 0 and .driver == "shm")'
    done
}

test_a_user_who_is_not_root_stays_that_user() {
    local as_user=()
    ((EUID != 0)) || as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    need_user_namespaces "${as_user[@]}"
    "${as_user[@]}" "$GRADWIRE" --version >/dev/null 2>&1 || skip "only root can run this build"
    expect 0 "${as_user[@]}" "$GRADWIRE" run -n 3 --driver dpdk sh -c \
        'ip link set rank$GW_RANK promisc on && id -u && grep CapEff /proc/self/status'
    same "$(grep -c "^$("${as_user[@]}" id -u)$" out)" 3
    has out 'CapEff:\s+0+3000$' # CAP_NET_ADMIN and CAP_NET_RAW
}

test_a_refused_namespace_has_a_remedy() {
    need_user_namespaces
    # The limit is that of the test's own user namespace.
    expect 1 unshare --map-root-user sh -c \
        'echo 0 >/proc/sys/user/max_net_namespaces && exec "$0" run -n 3 --driver dpdk touch ran' \
        "$GRADWIRE"
    has err 'needs a network namespace.*--driver udp'
    [[ ! -e ran ]] || fail "a rank was started"
}

run_tests "$@"
