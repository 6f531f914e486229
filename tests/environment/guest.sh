#!/usr/bin/env bash
# The cases that need a device, in one boot of a guest that has Soft-RoCE, an IOMMU, a NIC under
# vfio-pci and no huge pages.
# shellcheck source=tests/environment/users.sh
source "$(dirname "$0")/users.sh"

[[ ${1:-} == --inside ]] ||
    exec "$(dirname "$0")/../drivers/dpdk/vfio.sh" iommu 1 900 "$0" --inside "$@"
shift

[[ ${GW_IN_VM:-} ]] || fail "this changes the host's devices, and runs only in the guest"
nic=${PORTS% }
echo 0 >/proc/sys/vm/nr_hugepages
chmod a+rw /dev/vfio/vfio
group=/dev/vfio/$(basename "$(readlink "/sys/bus/pci/devices/$nic/iommu_group")")

little=(prlimit --memlock=65536)
plenty=(prlimit --memlock=unlimited)
port=(GW_DRIVER=dpdk "GW_DPDK_PORT=$nic" GW_DPDK_ADDRESS=198.18.1.1/24)
barrier=(bench barrier -i 1 -w 0)

# sysfs, which `info` reads, agrees with libibverbs, which the driver asks.
test_info_describes_the_devices() {
    copy_command
    expect 0 "${little[@]}" "${nobody[@]}" "${port[@]}" "$GRADWIRE" info --json
    holds '.[0].rdma_devices | map(.name) == ["rxe0"] and (.[0].ports[0] | .state == "ACTIVE" and
        .mtu == 4096 and .gids[1] == {index: 1, address: "192.0.2.1", type: "RoCE v2",
        interface: "roce0"})'
    holds ".[0] | .iommu and .huge_pages.reserved == 0 and (.pci_nics[] | select(.address == \"$nic\") |
        [.driver, .vfio]) == [\"vfio-pci\", {path: \"$group\", usable: false}]"
    holds '.[0].drivers[] | select(.name == "verbs") | (.ready | not) and (.detail | test("ulimit"))'
    holds ".[0].drivers[] | select(.name == \"dpdk\") | (.ready | not) and (.detail | test(\"$group\"))"
    expect 0 "$GRADWIRE" info
    has out '^  verbs +ready: rxe0 port 1, RoCE v2 192.0.2.1, GID index 1, MTU 4096'
    has out '^      GID 1 +RoCE v2, 192.0.2.1, roce0$'
}

test_verbs_and_locked_memory() {
    copy_command
    works "${little[@]}" -- -n 2 --driver verbs
    has out '^  pairs +verbs +2 '
    works "${plenty[@]}" "${nobody[@]}" -- -n 2 --driver verbs
    explains 'limited to 64 KiB; .*ulimit -l unlimited' \
        "${little[@]}" "${nobody[@]}" -- -n 2 --driver verbs
}

verbs_is_down() {
    explains 'rxe0 port 1 is down; .*bring its interface up' "$@" -- --driver verbs
}

test_a_verbs_port_that_is_down() {
    ip link set roce0 down
    trap 'ip link set roce0 up' EXIT
    for_both verbs_is_down
}

test_dpdk_without_huge_pages_or_locked_memory() {
    copy_command
    chmod a+rw "$group"
    trap 'chmod go-rw "$group"' EXIT
    expect 0 "${plenty[@]}" "${nobody[@]}" "${port[@]}" GW_DPDK_EAL='-m 64' "$GRADWIRE" "${barrier[@]}"
    explains 'limit is 64 KiB; .*ulimit -l unlimited' "${little[@]}" "${nobody[@]}" "${port[@]}" --
    explains 'huge pages.*vm.nr_hugepages' env "${port[@]}" GW_DPDK_EAL=--in-memory --
}

# As in a pod that asked for none, on a host that has some. Only touching a page shows the limit.
test_huge_pages_that_the_cgroup_forbids() {
    mkdir cgroups
    mount -t cgroup2 none cgroups || fail "cannot mount the cgroups"
    trap 'echo 0 >/proc/sys/vm/nr_hugepages; umount cgroups' EXIT
    echo 64 >/proc/sys/vm/nr_hugepages
    echo +hugetlb >cgroups/cgroup.subtree_control
    mkdir cgroups/pod
    # shellcheck disable=SC2016 # for the inner shell
    local in_pod=(sh -c 'echo $$ >cgroups/pod/cgroup.procs && exec "$@"' sh) limit
    for limit in 0 6M; do
        echo $limit >cgroups/pod/hugetlb.2MB.max
        works "${in_pod[@]}" -- -n 2 --driver shm
    done
    has cgroups/pod/hugetlb.2MB.events '^max [1-9]'
    echo max >cgroups/pod/hugetlb.2MB.max
    "${in_pod[@]}" "$GRADWIRE" bench allreduce -s 1M -t 60 >/dev/null &
    eventually grep -qvx 0 cgroups/pod/hugetlb.2MB.current
    kill $!
    wait $! || true
}

run_tests "$@"
