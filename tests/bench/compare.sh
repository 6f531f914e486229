#!/usr/bin/env bash
# bench/compare-mpi runs both sides and does its arithmetic right. Who wins is not looked at.
# shellcheck disable=SC2016 # jq expands its own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
bench_folder=$(realpath "$(dirname "$0")/../../bench")

turns() {
    local side=$1 way=$2 time
    for time in "${@:3}"; do
        echo "{\"side\": \"$side\", \"way\": \"$way\", \"bytes\": 64, \"time_us\": $time}"
    done
}

test_the_ratio_is_to_the_peers_best_median() {
    {
        turns gradwire pool 2 100 1
        turns mpi lucky 0.5 9 10
        turns mpi steady 6.05 7 5 6.05
    } >rows
    expect 0 jq -sc --arg format json -f "$bench_folder/compare.jq" rows
    holds '.[0] | .peers[0].way == "steady" and .gradwire[0].ratio == 3.025'
    expect 0 jq -sr --arg format best -f "$bench_folder/compare.jq" rows
    has out '^ +64 +6.05 +5.00 +7.00 +1.00  mpi: steady$'
    lacks out lucky
}

test_both_sides_run() {
    [[ -n ${MPI_AVERAGE-} ]] || skip "the MPI peer is not built"
    (($("$GRADWIRE" info --json | jq '.cores | length') > 1)) || skip "there is one core"
    # Open MPI leaks at exit.
    expect 0 env ASAN_OPTIONS="${ASAN_OPTIONS-}:detect_leaks=0" "$bench_folder/compare-mpi" \
        --build "$(dirname "$GRADWIRE")" --sizes 64,70000 --repeats 1 --seconds 0.001 --json
    holds 'map(.bytes) == [64, 70000] and all(.gradwire | length == 2 and all(.ratio > 0))'
    holds '.[1].peers | map(.way) | contains(["MPI_Allreduce", "MPI_Sendrecv", "64 KiB chunks"])'
}

run_tests "$@"
