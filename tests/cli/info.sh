#!/usr/bin/env bash
# `gradwire info`
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"
# shellcheck source=tests/cli/sysroot.sh
source "$(dirname "$0")/sysroot.sh"

repository=$(realpath "$(dirname "$0")/../..")

setting() {
    echo ".[0].settings[] | select(.name == \"$1\")"
}

test_bad_usage() {
    refuses 'no option --all' info --all
    refuses "'more' is not an option" info more
    refuses 'a readable sys' info --sysroot nowhere
}

test_the_report_for_people() {
    expect 0 env GW_LANES=3 GW_SIMD=portable "$GRADWIRE" info
    has out '^gradwire [0-9.]+$'
    has out '^  kernels +portable$'
    has out '^  codecs +none bf16 fp16 int8'
    has out '^  shm +ready'
    for driver in verbs dpdk udp tcp; do
        has out "^  $driver +(ready|cannot run: .{20})"
    done
    has out '^  GW_LANES=3 \(environment\)$'
    has out '^  GW_RANK \(not set\)$'
    lacks out ERROR
}

test_the_host_is_described_as_it_is() {
    local cpu
    cpu=$(sed -nE 's/^Cpus_allowed_list:.*[^0-9]([0-9]+)$/\1/p' /proc/self/status)
    expect 0 taskset -c "$cpu" prlimit --memlock=32768 "$GRADWIRE" info --json
    holds ".[0] | .cores == [[$cpu]] and .memlock_bytes == 32768 and .affinity == \"$cpu\""
    holds '.[0].interfaces[] | select(.name == "lo") | .addresses | any(. == "127.0.0.1/8")'
    holds ".[0].cpu.features | any(. == \"avx2\") == ($(grep -cw avx2 /proc/cpuinfo) > 0)"
    holds ".[0].huge_pages.page_bytes == $(awk '/^Hugepagesize/ { n = $2 } END { print n + 0 }' /proc/meminfo) * 1024"
}

test_settings_have_value_origin_and_help() {
    expect 0 env -u GW_OP_TIMEOUT GW_JOB=mine "$GRADWIRE" info --json
    holds 'length == 1 and (.[0].settings | all(.help != "" and (has("error") | not)))'
    holds "$(setting GW_JOB) | .value == \"mine\" and .origin == \"environment\""
    holds "$(setting GW_OP_TIMEOUT) | .value == \"1800\" and .origin == \"default\""
}

test_a_bad_setting_is_pointed_out() {
    expect 0 env GW_LANES=many "$GRADWIRE" info
    has out 'ERROR: .*GW_LANES'
}

test_the_job_is_ready_or_says_why_not() {
    expect 0 "$GRADWIRE" info --json
    holds '.[0].job == {ready: true, detail: "a job of one rank"}'
    expect 0 env GW_PIN=sideways "$GRADWIRE" info --json
    holds '.[0].job | (.ready | not) and (.detail | startswith("GW_PIN is"))'

    local rank=(env -u GW_KEY XDG_CONFIG_HOME="$PWD" GW_RANK=1 GW_SIZE=2)
    expect 0 "${rank[@]}" "$GRADWIRE" info
    has out '^  cannot start: GW_RENDEZVOUS is not set'
    rank+=(GW_RENDEZVOUS=localhost:7000)
    expect 0 "${rank[@]}" "$GRADWIRE" info
    has out '^  ready: rank 1 of 2 at 127.0.0.1; .*/gradwire/key, which the first job makes$'
    [[ ! -e gradwire ]] || fail "info made a key"
    mkdir gradwire
    echo open-sesame >gradwire/key
    chmod 644 gradwire/key
    expect 0 "${rank[@]}" "$GRADWIRE" info
    has out '^  cannot start: .*chmod 600'
    chmod 600 gradwire/key
    expect 0 "${rank[@]}" "$GRADWIRE" info
    has out '^  ready: .*/gradwire/key$'
    lacks out sesame
}

test_the_operators_guide_names_real_settings() {
    expect 0 "$GRADWIRE" info
    local names name
    names=$(grep -ohE 'GW_[A-Z_]+' "$repository"/docs/clusters.md "$repository"/examples/cluster/*) ||
        fail "the guide names no setting"
    for name in $names; do
        has out "^  ${name}[= ]"
    done
}

test_the_key_is_never_shown() {
    for format in --json --; do
        expect 0 env GW_KEY=open-sesame "$GRADWIRE" info $format
        lacks out sesame
    done
}

test_text_from_the_environment_stays_text() {
    local nasty=$'"\n\e[2J\xff'
    expect 0 env GW_JOB="$nasty" "$GRADWIRE" info --json
    holds "$(setting GW_JOB) | .value == \"\\\"\\n\\u001b[2J?\""
    expect 0 env GW_JOB="$nasty" "$GRADWIRE" info
    has out 'GW_JOB="\?\?\[2J\? '
}

describe() {
    expect 0 "$GRADWIRE" info --sysroot host "$@"
}

# warns_of TOPIC...: those and no others, whatever the limit on locked memory here.
warns_of() {
    describe --json
    same "$(jq -r '[.warnings[].topic] - ["memlock"] | sort | join(" ")' out)" "$*"
}

test_rdma_ports_and_gids() {
    make_host
    describe --json
    holds '.[0].rdma_devices | map([.name, .pci, .driver, .numa_node]) ==
        [["mlx5_0", "0000:3b:00.0", "mlx5_core", 0], ["mlx5_1", "0000:af:00.0", "mlx5_core", 1]]'
    holds '.[0].rdma_devices[0].ports[0] | .state == "ACTIVE" and .mtu == 1024 and
        (.gids | map([.index, .type, .address, .interface])) == [
            [0, "RoCE v1", "fe80::ff:fe00:1", "ens1"], [1, "RoCE v2", "fe80::ff:fe00:1", "ens1"],
            [10, "RoCE v2", "198.51.100.1", "ens1"]]'
    holds '.[0].rdma_devices[1].ports[0] | .lid == 26 and .mtu == null and
        (.gids | map(.type)) == ["InfiniBand"] and
        .pkeys == [{index: 0, key: 65535}, {index: 2, key: 18}]'
    describe
    has out '^  mlx5_0 +hardware, mlx5_core, PCI 0000:3b:00.0, NUMA node 0, firmware 22.36.1010$'
    has out '^    port 1: INIT \(LinkUp\), InfiniBand, 200 Gb/sec \(4X HDR\), LID 26'
    has out '^      GID 10 +RoCE v2, 198.51.100.1, ens1$'
}

test_interfaces_pci_and_numa() {
    make_host
    describe --json
    holds '.[0].interfaces | map([.name, .state, .mtu, .speed_mbps, .driver]) == [
        ["eno2", "no carrier", 9000, null, null], ["eno10", "down", 1500, null, null],
        ["ens1", "up", 1500, 100000, "mlx5_core"]]'
    holds '.[0].pci_nics | map(.driver) == ["mlx5_core", "mlx5_core", "vfio-pci"] and
        (.[2] | .numa_node == null and .vfio == {path: "/dev/vfio/40", usable: false})'
    holds '.[0].numa_nodes | map(.cpus) == ["0-15", "16-31"] and .[1].memory_bytes == 68719476736 and
        .[1].huge_pages == [{page_bytes: 2097152, reserved: 512, free: 0}]'
    describe
    has out '^Host node7'
    has out '^  0000:d8:00.0 +15b3:101b, vfio-pci, IOMMU group 40, 16.0 GT/s PCIe x16$'
    has out '^  NUMA node 1 CPUs 16-31, 64.0 GiB, 0 of 512 huge pages of 2048 KiB free$'
}

test_the_quota_is_the_tightest_in_either_version_of_cgroups() {
    make_host
    describe --json
    holds '.[0].cpu_quota == 0.5'
    put proc self/cgroup=$'4:memory:/pod\n3:cpu,cpuacct:/pod/box\n0::/' \
        self/mountinfo='33 22 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct'
    put sys/fs/cgroup/cpu,cpuacct cpu.cfs_quota_us=-1 cpu.cfs_period_us=100000 \
        pod/cpu.cfs_quota_us=400000 pod/cpu.cfs_period_us=100000 \
        pod/box/cpu.cfs_quota_us=125000 pod/box/cpu.cfs_period_us=50000
    describe --json
    holds '.[0].cpu_quota == 2.5'
}

test_each_warning_goes_with_its_cause() {
    make_host
    warns_of cpu_quota huge_pages mtu pcie subnet_manager vfio
    put sys/class/net/ens1 mtu=4200
    put sys/devices/pci0000:00/0000:af:00.0 current_link_width=16
    put sys/class/infiniband/mlx5_1/ports/1 state='4: ACTIVE'
    put sys/fs/cgroup/jobs cpu.max='max 100000'
    put . sys/class/iommu/dmar0= dev/vfio/40=
    warns_of
    rm host/sys/class/infiniband/mlx5_0/ports/1/gids/10
    warns_of gid
    expect 0 prlimit --memlock=65536 "$GRADWIRE" info --sysroot host
    has out '^  - .* pin only 64 KiB; .*ulimit -l unlimited'
}

test_files_that_are_empty_or_garbled_stay_text() {
    local contents
    make_host
    for contents in '' $'9999999999999999999999\e[2J\xff: "'; do
        find host -type f -exec bash -c 'printf %s "$0" | tee "$@" >/dev/null' "$contents" {} +
        describe --json
        holds '.[0].rdma_devices | length == 2'
        describe
        lacks out $'\e'
    done
}

run_tests "$@"
