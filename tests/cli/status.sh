#!/usr/bin/env bash
# gradwire status, the log after a timeout, and GW_TIMELINE, on a job of $DEADLOCK.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

export GW_PEER_TIMEOUT=120

said() {
    (($(grep -Ec -- "$2" job.out) == $1))
}

# start RANKS
start() {
    touch job.out
    timeout 100 "$GRADWIRE" run -n "$1" --grace 0.1 -- "$DEADLOCK" >>job.out 2>job.err &
    job=$!
    trap 'kill $job; wait' EXIT
    eventually said "$1" 'is ready'
}

process_of() {
    sed -n "s/^$1 is ready as process //p" job.out
}

shows() {
    "$GRADWIRE" status "${@:2}" >out 2>err && grep -Eq -- "$1" out
}

test_a_running_job_is_asked_by_the_process_that_started_it() {
    start 3
    eventually shows '^A cycle of waits: 1 -> 2 -> 1\.$' "$job"
    has out "^rank 0, process $(process_of 0) on "
    has out '^  is in no blocking call$'
    has out '^  waits for rank 2 in gw_isend \(tag 7, 400000 bytes\), for [0-9.]+ s$'
    has out '^  [0-9.]+ s ago: gw_allreduce \(call 1, 1000 x f32\) took [0-9.]+ s$'
    expect 0 "$GRADWIRE" status --json "$(process_of 2)"
    holds 'map([.rank, .state, .waiting_for, .in_cycle]) ==
        [[0, "running", null, false], [1, "waiting", 2, true], [2, "waiting", 1, true]]'
    holds 'all(.last[0].operation == "the mark \"epoch \"1\"\"")'
}

test_the_settings_and_the_key_are_needed() {
    start 3
    local settings
    mapfile -d '' settings < <(grep -zE '^GW_(KEY|SIZE|JOB|RENDEZVOUS)=' "/proc/$(process_of 0)/environ")
    expect 0 env "${settings[@]}" "$GRADWIRE" status
    has out '^rank 2, process'
    expect 1 env "${settings[@]}" GW_KEY=guess "$GRADWIRE" status
    has err 'another key'
    lacks out .
    expect 1 env "${settings[@]}" GW_JOB="none-$$" "$GRADWIRE" status
    has err 'found no job of 3 ranks'
}

test_a_stopped_rank_does_not_keep_the_others_from_answering() {
    start 3
    kill -STOP "$(process_of 0)"
    eventually shows '^A cycle of waits' --timeout 0.3 "$job"
    has out '^rank 0 does not answer'
    kill -CONT "$(process_of 0)"
    eventually shows '^rank 0, process' "$job"
}

test_a_timeout_logs_one_report_and_saves_timelines() {
    GW_OP_TIMEOUT=2 GW_TIMELINE=times start 3
    eventually said 2 'has failed: .*: a cycle'
    same "$(grep -c 'has waited for GW_OP_TIMEOUT' job.err)" 1
    has job.err 'A cycle of waits: 1 -> 2 -> 1'
    has job.err 'rank 0, process'
    has job.err 'ago: gw_allreduce'
    same "$(echo times/*)" 'times/rank-1.json times/rank-2.json'
    touch end
    wait "$job" || fail "the job failed"
    trap - EXIT
    # As docs/stuck.md has it.
    jq -s '{traceEvents: map(.traceEvents[])}' times/rank-*.json >out
    holds '.[0].traceEvents | map(select(.name == "gw_allreduce")) |
        map(.pid) == [1, 2, 3] and all(.args.count == 1000) and
        (map(.ts) | max) <= (map(.ts + .dur) | min) + 1000'
    holds '.[0].traceEvents | map(select(.name == "gw_isend" and .args.error == -110)) |
        map(.args.peer) == [2, 1] and all(.dur >= 2e6)'
}

test_bad_usage() {
    refuses 'name one process' status
    refuses 'name one process' status 1 2
    refuses 'PID' status none
    refuses 'timeout' status --timeout soon $$
    expect 1 "$GRADWIRE" status $$
    has err 'nor any below it'
    touch plain
    GW_TIMELINE=plain expect 1 "$DEADLOCK"
    has err 'GW_TIMELINE is plain: Not a directory'
}

run_tests "$@"
