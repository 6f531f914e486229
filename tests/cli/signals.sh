#!/usr/bin/env bash
# Signals reach the ranks, and however a job ends, none of its processes is left.
# shellcheck disable=SC2016 # the ranks expand their own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

# A rank with a child, and an orphan in a session of its own. It notes their ids and its parent's.
FAMILY='sleep 60 & echo $! >>pids
    (setsid sleep 60 & echo $! >>pids)
    echo $$ >>pids; echo $PPID >keeper; echo >>ready'

two_lines_in() {
    [[ -e $1 && $(wc -l <"$1") == 2 ]]
}

# start [PREFIX...] -- SCRIPT: two ranks in the background; returns when both are ready.
start() {
    local prefix=("${@:1:$#-2}")
    rm -f ready pids
    env --default-signal "${prefix[@]}" "$GRADWIRE" run -n 2 sh -c "${!#}" >out 2>err &
    launcher=$!
    eventually two_lines_in ready
}

ends_with() {
    local status=0
    wait "$launcher" 2>/dev/null || status=$?
    same "$status" "$1"
}

all_gone() {
    local pid
    while read -r pid; do
        ! grep -Eqs '^State:\s+[^Z]\s' "/proc/$pid/status" || return 1
    done <pids
}

test_signals_are_forwarded() {
    ulimit -c 0
    for signal in INT TERM HUP QUIT; do
        start -- "trap 'echo got $signal; exit 9' $signal; echo >>ready; while :; do sleep 0.05; done"
        kill -$signal "$launcher"
        ends_with 9
        same "$(xargs <out)" "got $signal got $signal"
    done
}

test_usr1_does_not_end_the_job() {
    start -- 'trap "echo >>heard" USR1; echo >>ready; until [ -e stop ]; do sleep 0.05; done'
    kill -USR1 "$launcher"
    eventually two_lines_in heard
    touch stop
    ends_with 0
    lacks err .
}

test_nohup() {
    start nohup -- 'trap "echo >>heard" USR1; echo >>ready; until [ -e stop ]; do sleep 0.05; done'
    kill -HUP "$launcher"
    kill -USR1 "$launcher"
    eventually two_lines_in heard
    touch stop
    ends_with 0
}

test_stopped_ranks_are_woken_to_end() {
    start -- 'echo $$ >>pids; echo >>ready; exec sleep 60'
    xargs kill -STOP <pids
    kill -TERM "$launcher"
    ends_with 143
    lacks err killing
}

test_nothing_is_left_after_success() {
    expect 0 "$GRADWIRE" run -n 2 sh -c "$FAMILY"
    same "$(wc -l <pids)" 6
    all_gone || fail "a process is left"
}

test_nothing_is_left_after_term() {
    start -- "$FAMILY; wait"
    ! all_gone || fail "the job is not running"
    kill -TERM "$launcher"
    ends_with 143
    all_gone || fail "a process is left"
}

test_nothing_is_left_when_the_launcher_is_killed() {
    start -- "$FAMILY; wait"
    kill -KILL "$launcher"
    ends_with 137
    eventually all_gone
}

test_nothing_is_left_when_its_process_group_is_killed() {
    start setsid -- "$FAMILY; wait"
    kill -KILL -- "-$launcher"
    ends_with 137
    eventually all_gone
}

test_nothing_is_left_when_the_keeper_is_killed() {
    start -- "$FAMILY; wait"
    kill -KILL "$(<keeper)"
    ends_with 137
    has err 'keeper process was killed'
    all_gone || fail "a process is left"
}

test_a_child_from_before_the_job_is_spared() {
    start sh -c 'sleep 60 & echo $! >bystander; exec "$@"' sh -- \
        'echo $$ >>pids; echo $PPID >keeper; echo >>ready; exec sleep 60'
    kill -KILL "$(<keeper)"
    ends_with 137
    eventually all_gone
    has "/proc/$(<bystander)/status" '^State:\s+[SRD]'
    kill "$(<bystander)"
}

# As under a batch system, no shell with job control stands above the caller.
test_a_stopped_process_of_the_caller_is_not_hung_up() {
    setsid --wait bash -c 'sleep 60 & kill -STOP $!
        until grep -q "^State:.T" /proc/$!/status; do sleep 0.01; done
        "$0" run -n 2 sleep 0.2
        cp /proc/$!/status status; kill -KILL $!' "$GRADWIRE" 2>err || true
    has status '^State:\s+T'
}

run_tests "$@"
