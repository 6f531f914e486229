#!/usr/bin/env bash
set -uo pipefail
here=$(dirname "$(readlink -f "$0")")

usage() {
    cat >&2 <<'TEXT'
usage: soak.sh [OPTION...] BUILD
Run jobs that each meet a fault. The seed decides its kind, the driver, the codec and the moment.

  --faults N      how many (default 100)
  --all           as many as it takes to have each kind once on each driver
  --seed N        the first seed (default 1); the others follow it
  --drivers LIST  some of shm,tcp,udp,dpdk,verbs (default: all that were built). Verbs runs on the
                  strict provider, but in scripts/vm on Soft-RoCE
  --kinds PATTERN only these cases, as in 'soak_*'
  --jobs N        how many run at once (default 1)
  --patience X    multiply the timeouts and the bounds, for a busy machine (default 1)
TEXT
    exit 2
}

faults=100 first=1 drivers='' pattern='*' jobs=1 patience=1
while (($# > 1)); do
    case $1 in
    --all) faults='' && shift && continue ;;
    --faults) faults=$2 ;;
    --seed) first=$2 ;;
    --drivers) drivers=$2 ;;
    --kinds) pattern=$2 ;;
    --jobs) jobs=$2 ;;
    --patience) patience=$2 ;;
    *) usage ;;
    esac
    shift 2
done
[[ $# == 1 && ${faults:-1},$first,$jobs =~ ^[1-9][0-9]*,(0|[1-9][0-9]*),[1-9][0-9]*$ ]] || usage
build=$(readlink -f "$1")
[[ -x $build/tests/conformance/conformance ]] || usage
if [[ -z $drivers ]]; then
    drivers=shm,tcp,udp
    for module in dpdk verbs; do
        [[ ! -e $build/gradwire-$module.so ]] || drivers+=,$module
    done
fi

readonly KINDS=(soak_kill soak_restart soak_freeze detected_in_open soak_partition
    detected_amid_shards_when_killed soak_kill_in_open_or_close soak_dead_path detected_in_close
    detected_amid_shards_when_frozen shrink_outlives_its_coordinators frozen_job_resumes_amid_shards)

is_cut() {
    [[ $1 == soak_partition || $1 == soak_dead_path ]]
}

# Neither shared memory nor the guest's one device has a network to cut.
trials=()
for kind in "${KINDS[@]}"; do
    for driver in ${drivers//,/ }; do
        # shellcheck disable=SC2053 # it is a pattern
        [[ $kind == $pattern ]] || continue
        is_cut "$kind" && [[ $driver == shm || -n ${GW_IN_VM-} ]] && continue
        trials+=("$kind $driver")
    done
done
((${#trials[@]})) || usage
faults=${faults:-${#trials[@]}}

# strike SEED KIND DRIVER
strike() {
    local seed=$1 kind=$2 driver=$3
    local suite=("$build/tests/conformance/conformance" --patience "$patience")
    export FAULT_SEED=$seed FAULT_TIMES=1
    ((seed % 7)) || export GW_LANES=2
    if [[ $driver == verbs && -z ${GW_IN_VM-} ]]; then
        export GW_MODULE_DIR=$build/tests/drivers/verbs/strict GW_VERBS_DEVICE=strict_roce0
    fi
    is_cut "$kind" || exec "${suite[@]}" --driver "$driver" "$kind"

    # A DPDK port serves one rank, which then talks to the others' udp.
    [[ $driver != dpdk ]] || export DRIVER_ON_3=shm,dpdk
    export GRADWIRE=$build/gradwire FAULT_CUT=$here/../network/cut.sh
    # shellcheck disable=SC2016 # for the inner shell
    exec "$here/../network/hosts.sh" bash -c 'STRICT_FABRIC=$HOSTS exec "$@"' - "${suite[@]}" \
        --launcher "$here/../network/launch.sh" --driver "shm,${driver/dpdk/udp}" "$kind"
}

# Prints the kind, the driver, the verdict and the longest time until a rank knew.
try() {
    local seed=$1 kind driver output verdict=passed
    read -r kind driver <<<"${trials[seed % ${#trials[@]}]}"
    output=$(strike "$seed" "$kind" "$driver" 2>&1)
    case $?:$output in
    77:* | 0:*SKIPPED*) verdict=skipped ;;
    0:*) ;;
    *) verdict=failed ;;
    esac
    [[ $verdict == passed ]] ||
        printf '%s\n%s\n' "$output" "--seed $seed $verdict: $kind on $driver" |
        grep -v '^known after' >&2
    echo "$kind $driver $verdict $(awk '/^known after/ && $3 > most { most = $3 }
        END { print most }' <<<"$output")"
}

try_all() {
    for ((seed = first; seed < first + faults; seed++)); do
        ((seed - first < jobs)) || wait -n
        try "$seed" &
    done
    wait
}

try_all | sort | awk -v faults="$faults" '
    function row() {
        if (key != "")
            printf "%-40s %6d %s\n", key, runs, most == "" ? "" : sprintf("%12.3f s", most)
    }
    BEGIN { printf "%-40s %6s %14s\n", "", "faults", "known within" }
    $1 " " $2 != key { row(); key = $1 " " $2; runs = 0; most = "" }
    { runs++; verdicts[$3]++; if ($4 != "" && $4 + 0 >= most + 0) most = $4 }
    END {
        row()
        printf "%d passed, %d skipped, %d failed\n", verdicts["passed"], verdicts["skipped"],
            verdicts["failed"]
        exit verdicts["passed"] + verdicts["skipped"] < faults ? 1 : verdicts["passed"] ? 0 : 77
    }'
