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

test_a_model() {
    expect 1 env FAULT=misplaced "$GRADWIRE" bench average -n 2 --model resnet50 -i 1 -w 0 --json
    # torchvision's own counts. Only half of one small tensor was spoiled.
    holds '.[0] | .tensors == 161 and .count == 25557032 and .wrong > 0 and .wrong <= 512'
}

test_consensus() {
    local bench=("$GRADWIRE" bench consensus -n 4 --sizes 4K --json)
    expect 0 "${bench[@]}"
    # On a ring of 4, each round leaves exactly a third of the distance.
    holds '.[0] | .rounds == 5 and (.error * 243 - 1 | fabs) < 0.01 and .time_us > 0'
    expect 0 env FAULT=misplaced "${bench[@]}"
    holds '.[0] | .error > 0.1 and (has("time_us") | not)'
}

test_codec() {
    expect 1 env FAULT=unmixed "$GRADWIRE" bench codec --codec int8 --size 4K --seconds 0.001
    has err 'int8 mixed wrong values'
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
