#!/usr/bin/env bash
# pci.sh TEST MODULE: what a PCI port needs of its host. Runs inside vfio.sh, with two NICs.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../../cli/harness.sh"
launcher=$(dirname "$(readlink -f "$0")")/launcher.sh
program=$(readlink -f "$1") module=$(readlink -f "$2")
shift 2

# What follows must never reach a real host's huge pages and devices.
[[ ${GW_IN_VM:-} && ${PORTS:-} ]] || fail "run this through vfio.sh"

has_iommu() {
    [[ -e /sys/bus/pci/devices/0000:00:10.0/iommu_group ]]
}

without_huge_pages() {
    trap 'echo 64 >/proc/sys/vm/nr_hugepages' EXIT
    echo 0 >/proc/sys/vm/nr_hugepages
}

# job STATUS [WRAPPER...]
job() {
    GW_KEY=for-this-test GW_LOG=info GW_PEER_TIMEOUT=60 expect "$1" "${@:2}" \
        "$launcher" run -n 2 --driver dpdk -- "$GRADWIRE" bench average -s 100K -i 2 -w 1 --json
    (($1 != 0)) || holds 'all(.wrong == 0)'
}

# as_user LOCKED-MIB: sets `user` to a wrapper. It may read the build, wherever that is.
as_user() {
    user=(prlimit "--memlock=$(($1 << 20))" setpriv --reuid 65534 --regid 65534 --clear-groups
        --inh-caps +dac_read_search --ambient-caps +dac_read_search)
}

test_ports_carry_frames() {
    expect 0 "$program" "$module"
}

test_jumbo_frames_in_huge_pages() {
    GW_DATAGRAM_MTU=9000 job 0
    has err "MTU 9000, .* huge pages and $(has_iommu && echo virtual || echo physical) addresses"
}

test_checksums_and_lanes() {
    GW_LANES=2 job 0
    [[ $(</sys/bus/pci/devices/0000:00:10.0/vendor) != 0x8086 ]] ||
        has err '2 queue pairs .* checksum offload on'
}

test_no_huge_pages() {
    without_huge_pages
    if has_iommu; then
        GW_DPDK_EAL='-m 64' job 0
        has err 'small pages and virtual addresses'
    else
        job 1
        has err 'sysctl vm.nr_hugepages'
    fi
}

test_a_user_is_told_what_is_missing() {
    as_user 8
    job 1 "${user[@]}"
    if ! has_iommu; then
        has err 'run as root, or boot with the IOMMU on'
        return
    fi
    has err 'chown 65534 /dev/vfio/[0-9]+'
    chown 65534 /dev/vfio/[0-9]*
    job 1 "${user[@]}"
    has err 'the limit is 8192 KiB; run .ulimit -l'
    as_user 256
    job 0 "${user[@]}"
}

test_a_port_that_another_process_has_is_named() {
    PORTS='0000:00:10.0 0000:00:10.0' job 1
    has err 'no other process uses it'
}

test_a_port_without_a_link_is_named() {
    GW_DRIVER=dpdk GW_DPDK_PORT=0000:00:0E.0 GW_DPDK_ADDRESS=198.18.0.9/24 GW_CONNECT_TIMEOUT=1 \
        expect 1 "$GRADWIRE" bench barrier -i 1
    has err '0000:00:0e.0 has no link after 1 s; check its cable'
}

run_tests "$@"
