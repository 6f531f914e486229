#!/usr/bin/env bash
# survival.sh FAULTY_GRADWIRE [accuracy]: training goes on when ranks are killed and restarted.
# LAUNCH may name a launcher that spreads the ranks over hosts.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

small=(--train-samples 1600 --test-samples 400 --hidden 16 --batch 20 --epochs 5)

# with_faults RANKS STEP OPTION...: rank 0 dies in that step and comes back, and rank 2 dies for good
# soon after. The last rank holds up the job at twice that step, until rank 0 is back.
with_faults() {
    local ranks=$1 step=$2 job
    shift 2
    rm -f "$scratch/go"
    : >"$scratch/err"
    # shellcheck disable=SC2016 # for each rank's own shell
    FAULT_GO=$scratch/go "${LAUNCH:-$gradwire}" run -n "$ranks" --keep-going --restarts 1 -- bash -c '
        case $GW_RANK:${GW_REJOIN:-} in
        0:) export FAULT="0 step $0 kill" ;;
        2:) export FAULT="2 step $(($0 + 3)) kill" ;;
        2:auto) exit 0 ;;
        "$((GW_SIZE - 1)):") export FAULT="$GW_RANK step $((2 * $0)) wait" ;;
        esac
        exec "$@"' "$step" "$gradwire" train --json "$@" >"$scratch/faulty" 2>>"$scratch/err" &
    job=$!
    until grep -q "rank 0 has rejoined" "$scratch/err" || ! kill -0 $job; do sleep 0.02; done
    touch "$scratch/go"
    wait $job || true
    grep -q "lost its neighbour, rank 2" "$scratch/err" || fail "$(<"$scratch/err")"
    grep "goes on with" "$scratch/err" | tail -1 | grep -q "$((ranks - 1)) of $ranks ranks" ||
        fail "$(<"$scratch/err")"
    expect faulty '[.[] | select(.event == "result")] | length == 1'
}

two_die_and_one_comes_back() {
    with_faults 4 25 "${small[@]}" --codec topk:0.1 --overlap --checkpoint "$scratch/folder" \
        --save "$scratch/model"
    expect faulty '[.[] | select(.event == "epoch") | .epoch] == [1, 2, 3, 4, 5]'
    expect faulty 'last.test_accuracy > 0.5'
    [[ -s $scratch/model ]] || fail "no model was saved"
    # The checkpoint from before the deaths still serves.
    train resumed -n 4 "${small[@]}" --codec topk:0.1 --overlap --checkpoint "$scratch/folder" --resume
}

accuracy_stays_within_a_point() {
    train clean -n 8
    with_faults 8 300
    echo "accuracy $(result faulty test_accuracy), and $(result clean test_accuracy) without faults"
    expect faulty "last.test_accuracy - $(result clean test_accuracy) | fabs < 0.01"
}

if [[ ${2:-} == accuracy ]]; then
    run_checks accuracy_stays_within_a_point
else
    run_checks two_die_and_one_comes_back
fi
