#!/usr/bin/env bash
# The benchmark notices wrong results. Here $GRADWIRE is linked with faults.c.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

# catches ARGUMENT...: the spoiled size, and only that, has wrong elements.
catches() {
    local bench=("$GRADWIRE" bench "$@" -n 2 --sizes '2K,4K,8K' -i 20 -w 2 --json) fault
    expect 0 "${bench[@]}"
    for fault in skipped misplaced; do
        expect 1 env FAULT=$fault "${bench[@]}"
        holds 'map(.wrong > 0) == [false, true, false]'
        has err 'FAILED: [0-9]+ wrong elements'
    done
}

test_latency() {
    catches latency
}

test_bandwidth() {
    catches bandwidth
}

test_allreduce() {
    catches allreduce
    holds 'map(.in_place.wrong > 0) == [false, true, false]'
    catches allreduce --type bf16 --op mean
    catches allreduce --codec int8
}

test_average() {
    catches average
    catches average --codec int8 --type f16
    catches average --codec sign
}

test_store() {
    catches store --rows 1 --table 1M
    holds '.[1] | .pull.wrong > 0 and .push.wrong > 0 and .gather.wrong == 0'
}

test_the_table_shows_it_too() {
    expect 1 env FAULT=skipped "$GRADWIRE" bench average -n 2 --sizes 4K -i 1
    has out '^ +4096 .* [1-9][0-9]+$'
}

test_barrier() {
    expect 1 env FAULT=barrier "$GRADWIRE" bench barrier -n 2 -i 12800 --json
    holds '.[0].wrong > 0'
}

test_check() {
    expect 1 env FAULT=flipped "$GRADWIRE" bench check -n 3 -t 0.01 -s 256K --json
    holds 'map(select(.verdict == "corrupt") | [.from, .to]) == [[0, 2]] and .[-1].failures == 1'
}

run_tests "$@"
