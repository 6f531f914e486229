#!/usr/bin/env bash
# executors.sh FAULTY_GRADWIRE [MODEL]: executors stall, die and come late, and the server dies.
# With MODEL, it runs 1,000 clients instead.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"
model=${2:-}

small=(--algorithm fedavg --model svm --samples 200 --clients 8 --rounds 4 --local-steps 2 --batch 8)
# These clients are all alike, so the result does not depend on which of them count.
alike=("${small[@]}" --partition replicated --batch 0 --local-steps 1)
tau=(--algorithm adaptive-tau --model svm --samples 200 --batch 0 --budget 3 --step-cost 0.02
    --round-cost 0.1)

# start RANKS RESTARTS FAULTS OPTION...: FAULTS are those of faults.c, between commas, for the
# ranks' first lives. A rank that waits goes on after `release RANK`, which also starts a late one.
# SETTING is "RANK NAME=VALUE", for that rank alone.
start() {
    rm -f "$scratch"/go-*
    : >"$scratch/run"
    : >"$scratch/err"
    # shellcheck disable=SC2016 # for each rank's own shell
    FOLDER=$scratch timeout --foreground 200 "$gradwire" run -n "$1" --keep-going --restarts "$2" -- bash -c '
        echo $$ >"$FOLDER/pid-$GW_RANK"
        until ((GW_RANK < GW_SIZE - ${GW_LATE_RANKS:-0})) || [[ -e $FOLDER/go-$GW_RANK ]]; do
            sleep 0.02
        done
        [[ ${SETTING:-} != "$GW_RANK "* ]] || export "${SETTING#* }"
        IFS=,
        for fault in $0; do
            [[ ${GW_REJOIN:-} || $fault != "$GW_RANK "* ]] || export FAULT=$fault
        done
        FAULT_GO=$FOLDER/go-$GW_RANK exec "$@"' "$3" "$gradwire" train --json "${@:4}" \
        >>"$scratch/run" 2>>"$scratch/err" &
    job=$!
}

release() {
    touch "$scratch/go-$1"
}

await() {
    until grep -qF -- "$1" "$scratch/run" "$scratch/err" || ! kill -0 "$job" 2>/dev/null; do
        sleep 0.05
    done
    said "$1"
}

said() {
    grep -qF -- "$1" "$scratch/run" "$scratch/err" || fail "no '$1' in: $(cat "$scratch"/{run,err})"
}

# finish STATUS: of the job.
finish() {
    local status=0
    wait "$job" || status=$?
    ((status == $1)) || fail "the job exited with $status: $(<"$scratch/err")"
}

ends_as_the_clean_run() {
    expect run "last.parameter_hash == \"$(result clean parameter_hash)\""
}

a_dead_executors_clients_are_reassigned() {
    train clean -n 3 "${small[@]}"
    FAULT="2 step 3 kill" train run -n 3 "${small[@]}" 2>"$scratch/err"
    ends_as_the_clean_run
    expect run '.[1].reassigned > 0 and .[1].updates == 8 and .[2].executors == 1'
    said "rank 2 has died"
}

the_server_waits_for_a_restart() {
    train clean -n 2 "${small[@]}"
    start 2 1 "1 step 21 kill" "${small[@]}"
    finish 0
    said "rank 1 has rejoined"
    ends_as_the_clean_run
    FAULT="1 step 21 kill" refused 1 "every rank but the server has gone" train -n 2 "${small[@]}"
}

# Rank 1 alone does the first round, and stalls in the second until rank 2 is there.
an_executor_gets_ready_late() {
    train clean -n 2 "${alike[@]}" --clients-per-round 4 --over-commit 2
    start 3 0 "1 step 9 wait,2 load 1 wait" "${alike[@]}" --clients-per-round 4 --over-commit 2 \
        --min-executors 1
    await '"round":1,'
    release 2
    await '"result"'
    release 1
    finish 0
    expect run '.[1].executors == 1 and .[2].executors == 2'
    ends_as_the_clean_run
}

# The same, but the process of rank 2 starts only then.
an_executor_joins_late() {
    train clean -n 2 "${alike[@]}" --clients-per-round 4 --over-commit 2
    GW_LATE_RANKS=1 start 3 0 "1 step 9 wait" "${alike[@]}" --clients-per-round 4 --over-commit 2
    await '"round":1,'
    release 2
    await '"result"'
    release 1
    finish 0
    said "rank 2 has joined"
    ! grep -F died "$scratch/err" || fail "a late rank is not a dead one"
    expect run '.[1].executors == 1 and .[2].executors == 2'
    ends_as_the_clean_run

    # Adaptive tau waits for all of its clients, here from a job of the server alone.
    train clean -n 3 "${tau[@]}"
    GW_LATE_RANKS=2 start 3 0 "" "${tau[@]}"
    await '"start"'
    release 1
    release 2
    finish 0
    ends_as_the_clean_run
}

a_late_rank_is_no_reason_to_wait() {
    GW_LATE_RANKS=1 SETTING="2 GW_CONNECT_TIMEOUT=0.2" start 3 0 "1 step 3 kill" "${small[@]}" \
        --rejoin-timeout 0.1
    await "every rank but the server has gone"
    await "rank 0 (pid $(<"$scratch/pid-0")) exited"
    release 2
    finish 137
    said "found no job to join"
    expect run 'map(select(.event == "error")) | length == 1'
}

a_deadline_runs_while_all_are_behind() {
    start 2 0 "1 step 1 wait" "${small[@]}" --deadline 0.05
    await "missed its quorum of 1 in 6 tries"
    release 1
    finish 1
}

the_server_names_an_executor_that_stalls() {
    # On a busy host, a short timeout can pass while the executors still load their data.
    local seconds
    for seconds in 1 6 36; do
        SETTING="0 GW_OP_TIMEOUT=$seconds" start 3 0 "2 step 1 wait" "${small[@]}"
        await "gradwire train: "
        release 2
        finish 1
        ! grep -qF "for rank 2 to answer a task" "$scratch/err" || return 0
    done
    said "for rank 2 to answer a task"
}

# Rank 2 stalls on its first client. Rank 1 stalls later, so the run needs rank 2, whose two updates
# for round 1 come first. Either would change the result.
a_late_update_enters_no_round() {
    train clean -n 2 "${alike[@]}" --clients-per-round 4 --over-commit 2
    start 3 0 "1 step 9 wait,2 step 1 wait" "${alike[@]}" --clients-per-round 4 --over-commit 2
    await '"round":1,'
    release 2
    await '"result"'
    release 1
    finish 0
    expect run '(.[1:-1] | all(.updates == 4)) and last.late >= 3'
    ends_as_the_clean_run
}

a_deadline_ends_the_round() {
    train clean -n 2 "${alike[@]}"
    start 3 0 "2 step 1 wait" "${alike[@]}" --deadline 2
    await '"result"'
    release 2
    finish 0
    expect run '.[1].updates <= 6 and .[1].seconds >= 2'
    expect run "last.train_loss / $(result clean train_loss) - 1 | fabs < 1e-6"
}

a_round_without_its_quorum_starts_again() {
    train clean -n 2 "${alike[@]}"
    start 3 0 "2 step 1 wait" "${alike[@]}" --deadline 2 --quorum 8
    await '"result"'
    release 2
    finish 0
    said "of 8 updates at its deadline, and starts again"
    ends_as_the_clean_run
    refused 1 "missed its quorum of 8 in 6 tries" train -n 2 "${alike[@]}" --deadline 1e-9 --quorum 8
}

executors_exit_when_the_server_dies() {
    start 3 0 "2 step 1 wait" "${small[@]}"
    await '"start"'
    kill -KILL "$(<"$scratch/pid-0")"
    await "rank 1 has lost its server"
    release 2
    finish 137
    said "rank 2 has lost its server"
    said "rank 2 (pid $(<"$scratch/pid-2")) exited with status 1"
    expect run 'last.event == "error"'
}

adaptive_tau_goes_on_without_a_client() {
    FAULT="2 step 5 kill" train run -n 4 "${tau[@]}" 2>"$scratch/err"
    expect run '.[1].updates == 3 and .[-2].updates == 2 and last.test_accuracy > 0.85'
    # With a fixed tau, a client that comes back needs nothing but the best model.
    train clean -n 2 "${tau[@]}" --tau 4
    start 2 1 "1 step 10 kill" "${tau[@]}" --tau 4
    finish 0
    said "rank 1 has rejoined"
    ends_as_the_clean_run
}

a_thousand_clients_reach_80_percent() {
    local thousand=(-n 5 --algorithm fedavg --model "$model" --clients 1000 --partition dirichlet:0.5)
    [[ $model == mlp ]] || thousand+=(--clients-per-round 20 --rounds 70)
    train clean "${thousand[@]}"
    echo "accuracy $(result clean test_accuracy) after $(result clean seconds) s"
    expect clean 'last.test_accuracy >= 0.8'
    FAULT="3 step 405 kill" train run "${thousand[@]}"
    expect run 'last | .reassigned > 0 and .test_accuracy >= 0.8'
    ends_as_the_clean_run
}

# An update takes 200 kB, so keeping all would take 200 MB.
the_servers_memory_stays_flat() {
    local round=(-n 5 --algorithm fedavg --hidden 64 --samples 1000 --rounds 1 --local-steps 1)
    train few "${round[@]}" --clients 50 --clients-per-round 50
    train run "${round[@]}" --clients 1000 --clients-per-round 1000
    echo "$(result few server_memory) bytes with 50 clients, and $(result run server_memory) with 1000"
    expect run "last | .updates == 1000 and .server_memory - $(result few server_memory) < 8e6"
}

if [[ $model ]]; then
    run_checks a_thousand_clients_reach_80_percent the_servers_memory_stays_flat
else
    run_checks a_dead_executors_clients_are_reassigned the_server_waits_for_a_restart \
        an_executor_gets_ready_late an_executor_joins_late the_server_names_an_executor_that_stalls \
        a_late_rank_is_no_reason_to_wait a_deadline_runs_while_all_are_behind \
        a_late_update_enters_no_round a_deadline_ends_the_round \
        a_round_without_its_quorum_starts_again executors_exit_when_the_server_dies \
        adaptive_tau_goes_on_without_a_client
fi
