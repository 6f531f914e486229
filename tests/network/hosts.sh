#!/bin/bash
# Usage: hosts.sh COMMAND...
# Runs COMMAND on a router between four hosts, all of them network namespaces of its own:
#
#   host 0  198.18.1.10  MTU 9000 --+-- switch --+
#   host 1  198.18.1.11  MTU 9000 --+            |
#   host 2  198.18.2.12  MTU 1500 ------------ router, which is .1 in each network
#   host 3  198.18.3.13  MTU 1400 ---------------+
#
# If the kernel has IPv6, 198.18.N.M is also fd00:N::M. Each host's interface is ethHOST, and
# $HOSTS/HOST is its namespace, for nsenter, and $HOSTS/router the router's.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

skip() {
    echo "$1"
    [[ ${CI:-} == true ]] && exit 1
    exit 77
}

if [[ ${1:-} != --inside ]]; then
    for tool in unshare nsenter ip nft; do
        command -v "$tool" >/dev/null || skip "$tool is not installed"
    done
    enter=(unshare --net --mount)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    "${enter[@]}" sh -c 'ip link add type veth && ip link add type bridge && nft add table test' \
        2>/dev/null || skip "cannot make namespaces with veth, a bridge and nftables; run as root"
    HOSTS=$(mktemp -d)
    trap 'rmdir "$HOSTS"' EXIT
    HOSTS=$HOSTS "${enter[@]}" "$0" --inside "$@"
    exit
fi
shift

# bring_up INTERFACE NETWORK NUMBER [GATEWAY]: prints the commands for ip -batch.
bring_up() {
    echo "link set $1 up"
    echo "address add 198.18.$2.$3/24 dev $1"
    [[ -z ${4-} ]] || echo "route add default via 198.18.$2.$4"
    [[ -d /proc/sys/net/ipv6 ]] || return 0
    echo "address add fd00:$2::$3/64 dev $1"
    [[ -z ${4-} ]] || echo "route add default via fd00:$2::$4"
}

# New addresses are otherwise unusable for a second or two.
# shellcheck disable=SC2016 # for the inner shell
no_waiting='cd /proc/sys/net/ipv6/conf 2>/dev/null || exit 0
    for which in all default; do echo 0 >$which/accept_dad; echo 0 >$which/disable_ipv6; done'

# add_host HOST NETWORK MTU
add_host() {
    local host=$HOSTS/$1
    touch "$host"
    unshare --net="$host" sh -c "ip link set lo up; $no_waiting"
    ip link add "to$1" mtu "$3" up type veth peer name "eth$1" mtu "$3" netns "$host"
    bring_up "eth$1" "$2" "1$1" 1 | nsenter --net="$host" ip -batch -
}

# The namespaces end with this mount, which ends with the last process.
mount -t tmpfs hosts "$HOSTS"
touch "$HOSTS/router"
mount --bind /proc/self/ns/net "$HOSTS/router"
sh -c "ip link set lo up; $no_waiting"
echo 1 >/proc/sys/net/ipv4/ip_forward
[[ ! -d /proc/sys/net/ipv6 ]] || echo 1 >/proc/sys/net/ipv6/conf/all/forwarding

ip link add switch mtu 9000 type bridge mcast_snooping 0
for host in 0 1; do
    add_host $host 1 9000
    ip link set "to$host" master switch
done
add_host 2 2 1500
add_host 3 3 1400
{ bring_up switch 1 1 && bring_up to2 2 1 && bring_up to3 3 1; } | ip -batch -
exec "$@"
