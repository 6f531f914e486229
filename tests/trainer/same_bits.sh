#!/usr/bin/env bash
# same_bits.sh GRADWIRE DRIVER RANKS BUILT: training on DRIVER ends with the bits that it has on shm.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"
driver=$2 ranks=$3 built=$4

[[ $built == true ]] || skip "the $driver driver was not built, as its packages are missing"
if [[ $driver == dpdk ]] && ((ranks > 2)) && ! unshare -n true && ! unshare -Un true; then
    skip "veth needs a network namespace, which this user may not make"
fi 2>/dev/null

# The 25,450 parameters span several shards and many datagrams.
common=(-n "$ranks" --json --hidden 32 --batch 8 --train-samples 100 --test-samples 20 --epochs 2)
variants=('--codec none' '--codec int8' '--algorithm allreduce'
    '--algorithm fedavg --clients 6 --rounds 2 --local-steps 2 --codec int8'
    '--algorithm adaptive-tau --budget 8 --step-cost 1 --round-cost 1')

runner=()
# A module folder is named for the strict provider, which needs no guest.
if [[ $driver == verbs && ! ${GW_MODULE_DIR:-} ]]; then
    runner=("$(dirname "$0")/../../scripts/vm" --timeout 500 --)
    # The guest has another CPU than the host, so both need kernels that any x86-64 can run.
    export OPENBLAS_CORETYPE=${OPENBLAS_CORETYPE:-Prescott}
fi

# shellcheck disable=SC2016 # for the inner shell, which gets one variant per line
each_variant='set -e; while read -r variant; do "$@" $variant </dev/null; done <<<"$0"'

# results NAME OPTION...: run every variant, and keep the last line of each.
results() {
    local name=$1
    shift
    "${runner[@]}" bash -c "$each_variant" "$(printf '%s\n' "${variants[@]}")" \
        "$gradwire" train "${common[@]}" "$@" >"$scratch/all" || exit
    jq -c 'select(.event == "result")' "$scratch/all" >"$scratch/$name"
    jq -r '"\(.driver) \(.blas_kernels) \(.parameter_hash)"' "$scratch/$name"
}

results tested --driver "$driver"
runner=()
results reference --driver shm

hashes=$(jq -cs 'map(.parameter_hash)' "$scratch/reference")
expect reference 'all(.driver == "shm") and (map(.parameter_hash) | unique | length == 5)'
expect tested "all(.driver == \"$driver\") and map(.parameter_hash) == $hashes"

if [[ $driver == shm ]]; then
    results reseeded --driver shm --seed 2
    expect reseeded "map(.parameter_hash) - $hashes | length == 5"
fi
