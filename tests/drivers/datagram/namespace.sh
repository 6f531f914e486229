#!/bin/bash
# Usage: namespace.sh COMMAND...
# Runs COMMAND in a network namespace of its own, in which the kernel routes between two cables:
#
#   left (no address) --- left-gw 198.18.1.1/24 | right-gw 198.18.2.1/24 --- right (no address)
#
# The left cable has an MTU of 1500 and the right one of 1400. The loopback has 198.18.3.1 too.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

skip() {
    echo "$1"
    [[ ${CI:-} == true ]] && exit 1
    exit 77
}

if [[ ${1:-} != --inside ]]; then
    for tool in unshare ip nft; do
        command -v "$tool" >/dev/null || skip "$tool is not installed"
    done
    enter=(unshare --net)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    "${enter[@]}" sh -c 'ip link add type veth && nft add table test' 2>/dev/null ||
        skip "cannot make a network namespace with veth and nftables; run as root"
    exec "${enter[@]}" "$0" --inside "$@"
fi
shift

add_cable() {
    local name=$1 address=$2 mtu=$3 index=$4
    ip link add "$name" index "$index" mtu "$mtu" up type veth peer name "$name-gw" mtu "$mtu"
    ip address add "$address" dev "$name-gw"
    ip link set "$name-gw" up
    echo 0 >"/proc/sys/net/ipv4/conf/$name/forwarding"
    echo 1 >"/proc/sys/net/ipv4/conf/$name-gw/forwarding"
}

ip link set lo up
ip address add 198.18.3.1/32 dev lo
# Indices that are far apart keep DPDK's fanout groups apart: see docs/dpdk.md.
add_cable left 198.18.1.1/24 1500 16384
add_cable right 198.18.2.1/24 1400 32768
ip link add unplugged type veth peer name unplugged-gw
exec "$@"
