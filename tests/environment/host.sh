#!/usr/bin/env bash
# The cases that need no device. They run in network and mount namespaces with no way out.
# shellcheck source=tests/environment/users.sh
source "$(dirname "$0")/users.sh"

if [[ ${1:-} != --inside ]]; then
    enter=(unshare --net --mount)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    "${enter[@]}" sh -c 'ip link add type veth && mount -t tmpfs shm /dev/shm' 2>/dev/null ||
        skip "cannot make network and mount namespaces; run as root"
    exec "${enter[@]}" "$0" --inside "$@"
fi
shift
ip link set lo up

rank0=(GW_RANK=0 GW_SIZE=2 GW_KEY=environment GW_CONNECT_TIMEOUT=60)

has_dpdk() {
    [[ -f $(dirname "$GRADWIRE")/gradwire-dpdk.so ]]
}

# Only verbs and vfio pin memory, and no driver keeps a file.
frugal() {
    local driver
    for driver in shm tcp udp $(has_dpdk && echo dpdk); do
        works "$@" prlimit --memlock=0 -- -n 2 --driver "$driver"
    done
}

test_no_memlock_and_a_full_dev_shm_do_not_matter() {
    mount -t tmpfs -o size=4k shm /dev/shm
    head -c 4096 /dev/zero >/dev/shm/full
    trap 'umount /dev/shm' EXIT
    for_both frugal
}

is_listening() {
    [[ -n $(ss -Hltn "sport = :$1") ]]
}

busy() {
    explains '127.0.0.1:4000 is already in use; set GW_RENDEZVOUS' \
        "$@" "${rank0[@]}" GW_RENDEZVOUS=127.0.0.1:4000 --
    explains '4000 to 4000 is busy.*; widen GW_PORT_RANGE' \
        "$@" "${rank0[@]}" GW_RENDEZVOUS=127.0.0.1:4001 GW_PORT_RANGE=4000-4000 --
}

test_a_busy_port() {
    env "${rank0[@]}" GW_JOB=other GW_RENDEZVOUS=127.0.0.1:4000 "$GRADWIRE" bench check &
    other=$!
    trap 'kill $other' EXIT
    eventually is_listening 4000
    for_both busy
}

test_a_port_for_root_only() {
    copy_command
    explains '127.0.0.1:80: Permission denied; .*GW_RENDEZVOUS' \
        "${nobody[@]}" "${rank0[@]}" GW_RENDEZVOUS=127.0.0.1:80 --
}

foreign() {
    explains '198.18.0.9 is not an address of this host; set GW_ADDRESS' "$@" GW_ADDRESS=198.18.0.9 -- -n 2
    explains '198.18.0.9 is not an address of this host; set GW_UDP_ADDRESS' \
        "$@" GW_UDP_ADDRESS=198.18.0.9 -- -n 2 --driver udp
    explains '198.18.0.9.*GW_RENDEZVOUS' "$@" "${rank0[@]}" GW_RENDEZVOUS=198.18.0.9:4000 --
}

test_an_address_of_another_host() {
    ip link add near up type veth peer name far
    trap 'ip link delete near' EXIT
    ip address add 198.18.0.1/24 dev near
    for_both foreign
}

port=(GW_DRIVER=dpdk 'GW_DPDK_PORT=net_af_packet0,iface=cable' GW_DPDK_ADDRESS=198.18.1.1/24)

# refused PATTERN PREFIX...: a job and `info` both say it.
refused() {
    local pattern=$1
    shift
    explains "$pattern" "$@" "${port[@]}" --
    expect 0 "$@" "${port[@]}" "$GRADWIRE" info
    has out "^  dpdk +cannot run: .*$pattern"
}

down() {
    ip link set cable down
    refused 'cable is down; run .ip link set cable up' "$@"
    ip link set cable up
    refused 'cable has no carrier; check its cable' "$@"
}

test_a_dpdk_port_that_is_down_or_out_of_reach() {
    has_dpdk || skip "the dpdk module was not built"
    ip link add cable type veth peer name switch
    trap 'ip link delete cable' EXIT
    for_both down
    ip link set switch up
    refused CAP_NET_RAW "${nobody[@]}"
}

run_tests "$@"
