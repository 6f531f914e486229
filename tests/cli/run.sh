#!/usr/bin/env bash
# What `gradwire run` gives its ranks, and what it makes of their exits.
# shellcheck disable=SC2016 # the ranks expand their own variables
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/harness.sh"

test_help_and_version() {
    expect 0 "$GRADWIRE" --version
    has out '^gradwire [0-9]+\.[0-9]+\.[0-9]+$'
    expect 0 "$GRADWIRE" --help
    local commands command
    commands=$(sed -nE 's/^  ([a-z]+) +[A-Z].*/\1/p' out)
    [[ $commands == *run* ]] || fail "run is not listed"
    for command in $commands; do
        expect 0 "$GRADWIRE" help "$command"
        has out "gradwire $command"
    done
    expect 1 sh -c '"$0" --help >/dev/full' "$GRADWIRE"
}

test_bad_usage() {
    refuses 'Usage'
    refuses "no command 'walk'" walk
    refuses 'number of ranks' run true
    refuses 'name a program' run -n 2
    refuses 'needs a value' run -n
    refuses 'no option --fast' run --fast -n 2 true
    refuses 'no option -x' run -x -n 2 true
    for ranks in 0 -1 2x '' 99999999999999999999; do
        refuses '-n takes a whole number' run -n "$ranks" true
    done
    refuses 'shm.*verbs' run -n 2 --driver pigeon true
    refuses '--grace takes seconds' run -n 1 --grace nan true
}

test_environment() {
    expect 0 env KEPT='a b' GW_RANK=7 "$GRADWIRE" run -n 3 --driver udp -- \
        sh -c 'echo "$GW_RANK/$GW_SIZE $GW_DRIVER $KEPT $0 ${GW_DPDK_PORT-none}"' --keep-going
    same "$(sort out)" "$(printf '%s/3 udp a b --keep-going none\n' 0 1 2)"
    expect 0 env GW_DRIVER=shm "$GRADWIRE" run -n 1 printenv GW_DRIVER
    same "$(<out)" shm
}

test_each_job_has_one_fresh_key_and_address() {
    expect 0 env GW_KEY=old "$GRADWIRE" run -n 3 sh -c 'echo "$GW_KEY $GW_RENDEZVOUS"'
    same "$(sort -u out | wc -l)" 1
    has out '^[0-9a-f]{64} 127\.0\.0\.1:[0-9]+$'
    local first
    read -r first _ <out
    expect 0 "$GRADWIRE" run -n 1 printenv GW_KEY
    lacks out "$first"
}

test_ranks_inherit_no_descriptor_or_signal_state() {
    local state='ls /proc/self/fd; exec grep -E "^Sig(Blk|Ign)" /proc/self/status'
    expect 0 sh -c "$state"
    mv out alone
    expect 0 "$GRADWIRE" run -n 1 sh -c "$state"
    same "$(<out)" "$(<alone)"
}

test_rank_0_gets_standard_input() {
    expect 0 "$GRADWIRE" run -n 3 sh -c '[ $GW_RANK != 0 ] || sleep 0.2; echo "$GW_RANK:$(cat)"' <<<text
    same "$(sort out | xargs)" '0:text 1: 2:'
    expect 0 sh -c 'exec "$0" run -n 2 true <&- >&-' "$GRADWIRE"
}

test_pinning() {
    local cpus
    cpus=$(env -u OMP_NUM_THREADS nproc)
    ((cpus > 1)) || skip "there is one CPU"
    local list=(sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status) mine
    mine=$("${list[@]}")
    expect 0 "$GRADWIRE" run -n "$cpus" "${list[@]}"
    same "$(grep -E '^[0-9]+$' out | sort -u | wc -l)" "$cpus"
    expect 0 "$GRADWIRE" run -n $((cpus + 1)) "${list[@]}"
    same "$(sort -u out)" "$mine"
    expect 0 env GW_LANES=2 "$GRADWIRE" run -n "$cpus" "${list[@]}"
    same "$(sort -u out)" "$mine"
    expect 0 env GW_PROGRESS=threads "$GRADWIRE" run -n "$cpus" "${list[@]}"
    same "$(sort -u out)" "$mine"
    expect 0 "$GRADWIRE" run -n "$cpus" --no-pin "${list[@]}"
    same "$(sort -u out)" "$mine"
    expect 0 taskset -c "${mine##*[-,]}" "$GRADWIRE" run -n 1 "${list[@]}"
    same "$(<out)" "${mine##*[-,]}"
}

test_a_program_that_cannot_run_is_reported_once() {
    expect 127 "$GRADWIRE" run -n 4 --keep-going ./absent
    same "$(<err)" "gradwire: cannot run './absent': No such file or directory"
    touch plain
    expect 126 "$GRADWIRE" run -n 4 ./plain
    same "$(wc -l <err)" 1
}

test_a_failure_ends_the_job() {
    expect 3 "$GRADWIRE" run -n 3 sh -c '[ $GW_RANK != 1 ] || exit 3; exec sleep 600'
    has err 'rank 1 \(pid [0-9]+\) exited with status 3'
    lacks err 'rank [02]'
}

test_survivors_can_have_their_say_and_the_first_failure_counts() {
    mkfifo lifeline
    expect 137 "$GRADWIRE" run -n 2 sh -c '
        if [ $GW_RANK = 1 ]; then exec 3>lifeline; kill -KILL $$; fi
        cat lifeline; sleep 0.05; echo "lost my peer"; exit 1'
    has err 'rank 1 .* killed by signal 9'
    has out 'lost my peer'
}

test_a_rank_that_ignores_the_request_is_killed() {
    expect 4 "$GRADWIRE" run -n 2 --grace 0.2 sh -c '
        if [ $GW_RANK = 0 ]; then trap "" TERM; touch ready; exec sleep 600; fi
        until [ -e ready ]; do sleep 0.02; done; exit 4'
    has err 'killing 1 rank'
}

test_keep_going() {
    expect 5 "$GRADWIRE" run -n 2 --keep-going sh -c '[ $GW_RANK = 1 ] || exit 5; sleep 1.5; echo done'
    has out 'done'
    has err 'rank 0 .* status 5'
}

test_an_ignored_sigchld_loses_no_status() {
    expect 6 env --ignore-signal=CHLD "$GRADWIRE" run -n 2 sh -c 'exit $((GW_RANK * 6))'
}

test_many_ranks() {
    expect 0 "$GRADWIRE" run -n 200 printenv GW_RANK
    same "$(sort -n out)" "$(seq 0 199)"
}

run_tests "$@"
