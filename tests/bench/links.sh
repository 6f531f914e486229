#!/usr/bin/env bash
# `gradwire bench check` finds the link at fault. Four hosts, host0 to host3, are network namespaces
# on one bridge, with the interfaces nic0 to nic3.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
PATH=$PATH:/usr/sbin:/sbin

if [[ ${1:-} != --inside ]]; then
    enter=(unshare --net --mount)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    "${enter[@]}" sh -c 'mount -t tmpfs run /run && ip netns add a && ip netns exec a true &&
        ip link add name a type veth && tc qdisc add dev a root tbf rate 1mbit burst 9k limit 9k &&
        nft add table test' 2>/dev/null ||
        skip "cannot make network namespaces with veth, tbf and nftables; run as root"
    exec "${enter[@]}" "$0" --inside "$@"
fi
shift

hosts=(0 1 2 3)

# plug NAMESPACE INTERFACE ADDRESS
plug() {
    ip netns add "$1"
    ip -n switch link add "$1" master bridge up type veth peer name "$2" netns "$1"
    printf '%s\n' "link set lo up" "address add $3/24 dev $2" "link set $2 up" | ip -n "$1" -batch -
}

make_hosts() {
    local a
    # The names of namespaces live in /run, and the namespaces end with that mount.
    mount -t tmpfs run /run || fail "cannot mount /run"
    ip netns add switch
    ip -n switch link add name bridge up type bridge
    for a in "${hosts[@]}"; do
        plug "host$a" "nic$a" "198.18.0.1$a"
    done
}

# cut A B MATCH...: host A drops those packets from host B, and B those from A.
cut() {
    local a=$1 b=$2 ends
    shift 2
    for ends in "$a $b" "$b $a"; do
        ip netns exec "host${ends% *}" nft "add table ip cut
            add chain ip cut in { type filter hook input priority 0; }
            add rule ip cut in ip saddr 198.18.0.1${ends#* } $* drop"
    done
}

# slow_down A B: packets from host A to host B take a detour of 2 Mbit/s.
slow_down() {
    plug detour narrow 198.18.0.99
    ip netns exec detour sysctl -q net.ipv4.ip_forward=1 net.ipv4.conf.{all,narrow}.send_redirects=0
    tc -n detour qdisc add dev narrow root tbf rate 2mbit burst 4k limit 8k
    ip -n "host$1" route add "198.18.0.1$2" via 198.18.0.99
}

# check STATUS ARGUMENT...: every rank exits with STATUS. The output of all is in out and err.
check() {
    local wanted=$1 a ranks=() status
    shift
    : >out 2>err
    for a in "${hosts[@]}"; do
        # shellcheck disable=SC2016 # for the inner shell
        GW_RANK=$a GW_SIZE=4 GW_RENDEZVOUS=198.18.0.10:4000 GW_KEY=links GW_PEER_TIMEOUT=3 \
            timeout --kill-after 5 100 ip netns exec "host$a" unshare --uts \
            sh -c 'echo "$0" >/proc/sys/kernel/hostname && exec "$@"' "host$a" \
            "$GRADWIRE" bench check -t 0.05 -s 1M "$@" >>out 2>>err &
        ranks+=($!)
    done
    local statuses=()
    for a in "${ranks[@]}"; do
        status=0
        wait "$a" || status=$?
        statuses+=("$status")
    done
    [[ ${statuses[*]} == "$wanted $wanted $wanted $wanted" ]] || fail "statuses ${statuses[*]}"
}

pairs_that_are() {
    echo "map(select(.test == \"pair\" and .verdict == \"$1\"))"
}

# The cut is at rank 0, so the report of rank 2 has to go round it.
test_slow_and_cut() {
    make_hosts
    slow_down 3 1
    cut 0 2 meta l4proto udp
    check 1 --driver udp --min-gbps 0.005 --json
    holds "$(pairs_that_are broken) | map([.from_host, .from_device, .to_host, .to_device, .driver])
        == [[\"host0\", \"nic0\", \"host2\", \"nic2\", \"udp\"],
            [\"host2\", \"nic2\", \"host0\", \"nic0\", \"udp\"]]"
    holds "$(pairs_that_are below_minimum) | map([.from, .to, .from_device, .gbps < 0.003]) ==
        [[3, 1, \"nic3\", true]]"
    holds 'map(select(.test == "pair" and .gbps > 0)) | length == 10'
    holds 'map(select(.test == "incast") | .senders) == [2, 3, 2, 3]'
    holds '.[-1] | .hosts == 4 and .suspect == null and (.passed | not)'
}

test_slow_without_minimum() {
    make_hosts
    slow_down 3 1
    check 0
    has out '^  slow +rank 3 \(host3, nic3\) -> rank 1 \(host1, nic1\) by tcp: 0\.00[0-4]'
    has out '^  host3, kernel Tcp: RetransSegs \+[0-9]+$'
    has out '^PASSED$'
}

# Small packets pass, so the ranks greet each other before their links fail.
test_small_mtu() {
    make_hosts
    ip -n switch link set host2 mtu 1000
    ip netns exec host2 ethtool -K nic2 tx off >/dev/null
    check 1 --driver udp
    has out '^  MISSING +rank 2 \(host2\)'
    has out '^  BROKEN +rank 2 \(host2, .* -> rank 1 \(host1, nic1\) by udp: .*MTU'
    has out 'Every link that failed ends at rank 2'
    has out '^  pairs +udp +6 '
    has err 'rank 2 on host2 is cut off from 3 of the 4 ranks'
    has err 'host2, nic2: tx_dropped \+[0-9]+$'
}

# Without heartbeats the job takes one end, or both, for dead.
test_control_cut() {
    make_hosts
    cut 1 2
    check 1 --driver udp --json
    holds 'any(.error // "" | test("rank 1 .*rank 2|rank 2 .*rank 1"))'
    holds 'map(select(.test == "pair" and .gbps > 0) | [.from, .to]) | contains([[0, 3], [3, 0]])'
}

run_tests "$@"
