#!/usr/bin/env bash
# The example $SURVIVE, and with it the restarts of `gradwire run`.
# shellcheck disable=SC2016 # the ranks expand their own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

# lines COUNT PATTERN: at least so many.
lines() {
    (($(grep -c -- "$2" out) >= $1))
}

test_a_job_without_faults_does_its_steps() {
    expect 0 "$GRADWIRE" run -n 3 -- "$SURVIVE" 3
    same "$(grep -c 'has done 3 steps' out) $(wc -l <out)" '3 6'
}

test_a_rank_is_restarted_as_often_as_allowed() {
    touch out
    timeout 100 "$GRADWIRE" run -n 3 --keep-going --restarts 1 -- \
        sh -c 'echo $$ >pid$GW_RANK; exec "$SURVIVE" 100000' >>out 2>err &
    job=$!
    trap 'kill $job; wait $job' EXIT
    eventually lines 3 'has joined'
    kill -KILL "$(<pid0)"
    eventually lines 3 'as one of 3'
    : >out
    kill -KILL "$(<pid0)"
    eventually lines 2 'rank [12] goes on as one of 2'
    same "$(grep -c 'restarting rank 0' err)" 1
}

test_only_the_last_life_counts() {
    local rank='[ "$GW_RANK$GW_REJOIN" != 1 ] || exit 3; exec "$SURVIVE" 3'
    expect 0 "$GRADWIRE" run -n 2 --keep-going --restarts 2 -- sh -c "$rank"
    has err 'restarting rank 1 \(1 of 2\)'
    same "$(grep -c 'has done' out)" 2
    expect 3 "$GRADWIRE" run -n 1 --keep-going --restarts 2 -- sh -c 'exit 3'
    lacks err restarting
    refuses 'needs --keep-going' run -n 2 --restarts 1 true
}

run_tests "$@"
