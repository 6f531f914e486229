#!/usr/bin/env bash
# After every rank is killed, nothing remains. The jobs run in namespaces with empty scratch
# folders, so whatever is there afterwards is theirs. $WITNESS is their program.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
PATH=$PATH:/usr/sbin:/sbin
readonly FOLDERS=(/tmp /var/tmp /run /dev/shm)

need() {
    "${@:2}" &>/dev/null && return
    [[ ${CI-} != true ]] || fail "$1 is missing"
    skip "$1 is missing"
}

if [[ ${1-} != --inside ]]; then
    enter=(unshare --mount --ipc --pid --fork --kill-child --mount-proc)
    # The guest's network is its own already, and has the RDMA device.
    [[ -n ${GW_IN_VM-} ]] || enter+=(--net)
    "${enter[@]}" true 2>/dev/null || enter+=(--map-root-user)
    need "the right to make namespaces" "${enter[@]}" true
    exec "${enter[@]}" "$0" --inside "$@"
fi
shift
# The mounts below must never cover a real host's folders.
(($$ == 1)) || fail "run this without --inside"

# The sources and the build may lie in one of the folders, and must stay in sight.
sources=$(readlink -f "$(dirname "$0")/../..") build=$(dirname "$GRADWIRE")
exec {sources_fd}<"$sources" {build_fd}<"$build"
for folder in "${FOLDERS[@]}"; do
    [[ ! -d $folder ]] || mount -t tmpfs empty "$folder" || fail "cannot mount $folder"
done
mkdir -p "$sources" && mount --no-canonicalize --rbind "/proc/1/fd/$sources_fd" "$sources"
mkdir -p "$build" && mount --no-canonicalize --rbind "/proc/1/fd/$build_fd" "$build"
exec {sources_fd}<&- {build_fd}<&-
ip link set lo up
mkdir -p /run/home
export HOME=/run/home TMPDIR=/tmp GW_PEER_TIMEOUT=60
unset XDG_CONFIG_HOME XDG_RUNTIME_DIR RUNTIME_DIRECTORY
launcher=$GRADWIRE
huge_folder=

# The kernel keeps closed TCP connections for a minute, with no owner.
inventory() {
    find "${FOLDERS[@]}" ${huge_folder:+"$huge_folder"} -xdev -path "$PWD" -prune -o -print | sort -u
    ss --no-header --numeric --all --tcp --udp --unix --packet exclude time-wait
    ip -brief link
    tail -n +2 /proc/sysvipc/*
    local process
    for process in /proc/[0-9]*; do
        [[ $(<"$process/comm") != @(gradwire|witness) ]] || echo "$process"
    done 2>/dev/null
    if [[ -n ${GW_IN_VM-} ]]; then
        grep HugePages_Free /proc/meminfo
        rdma resource show
    fi
}

is_as_before() {
    inventory >after
    diff before after >err
}

all_ready() {
    (($(grep -c 'is ready' out) == $1)) || ! kill -0 "$job"
}

# kill_job RANKS DRIVER
kill_job() {
    local job pids
    inventory >before
    : >out
    "$launcher" run -n "$1" --driver "$2" -- "$WITNESS" >>out 2>err &
    job=$!
    # Under emulation that may take minutes. A job that cannot start ends by itself.
    until all_ready "$1"; do sleep 0.3; done
    mapfile -t pids < <(sed -n 's/.*is ready as process //p' out)
    same "${#pids[@]}" "$1"
    inventory >during
    ! cmp -s before during || fail "the inventory does not even show a running job"
    # Stopped first, so that none can tidy up after another.
    kill -STOP "${pids[@]}"
    kill -KILL "${pids[@]}"
    wait "$job" && fail "the launcher did not notice"
    eventually is_as_before
}

test_shm() {
    kill_job 3 shm
}

test_tcp() {
    kill_job 3 tcp
}

test_udp() {
    kill_job 3 udp
}

test_dpdk_on_memif_and_af_packet() {
    need "the dpdk driver" test -e "$build/gradwire-dpdk.so"
    kill_job 2 dpdk
    kill_job 3 dpdk
}

test_strict_verbs() {
    need "the verbs driver" test -e "$build/tests/drivers/verbs/strict/gradwire-verbs.so"
    GW_MODULE_DIR=$build/tests/drivers/verbs/strict kill_job 3 verbs
}

# ---- Inside vfio.sh, whose guest has huge pages, PCI ports and Soft-RoCE ----

guest_pools_in_huge_pages() {
    [[ ${GW_IN_VM-} && ${PORTS-} ]] || fail "run this through vfio.sh"
    local driver
    for driver in shm verbs; do
        kill_job 2 $driver
        lacks during "$(grep HugePages_Free before)"
    done
}

guest_dpdk_in_huge_pages() {
    [[ ${GW_IN_VM-} && ${PORTS-} ]] || fail "run this through vfio.sh"
    launcher=$sources/tests/drivers/dpdk/launcher.sh huge_folder=/run/huge
    mkdir $huge_folder
    mount -t hugetlbfs huge $huge_folder
    local options
    for options in "--huge-dir $huge_folder" ''; do
        GW_DPDK_EAL=$options kill_job 2 dpdk
        lacks during "$(grep HugePages_Free before)"
    done
}

run_tests "$@"
