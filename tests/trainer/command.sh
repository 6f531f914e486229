#!/usr/bin/env bash
# What `gradwire train` prints, when all is well and when it is not.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

small=(--hidden 16 --train-samples 1000 --test-samples 200 --epochs 2)

json_has_every_field() {
    train run -n 3 "${small[@]}" --batch 16 --epochs 3
    expect run 'map(.event) == ["start", "epoch", "epoch", "epoch", "result"]'
    expect run 'first | .layout == "784-16-10" and .parameters == 12730 and .steps == 63'
    expect run '.[1].train_loss > .[3].train_loss and .[1].distance > 0'
    expect run 'last | .test_accuracy > 0.5 and .test_accuracy < 1 and .train_loss > 0
        and .seconds > 0 and .communication_share > 0 and .communication_share < 1
        and .driver == "shm" and .device == "memory"
        and .blas_kernels != "" and (.parameter_hash | test("^[0-9a-f]{32}$"))'
}

# An epoch is one step here, so counting the evaluation's allreduce too would nearly double them.
wire_bytes_count_training_alone() {
    train run -n 4 --train-samples 64 --test-samples 8 --epochs 3
    expect run 'last.wire_bytes / (4 * 2 * first.steps * 4 * first.parameters) | . >= 1 and . < 1.01'
}

the_table_has_a_row_per_epoch() {
    "$gradwire" train -n 2 "${small[@]}" >"$scratch/out" 2>"$scratch/err"
    [[ $(grep -cE '^ +[12] .*% .* [kM]B .*% ' "$scratch/out") == 2 ]] || fail "$(<"$scratch/out")"
    tail -n 1 "$scratch/out" | grep -qE '^test accuracy [0-9.]+% ' || fail "$(<"$scratch/out")"
    ! grep -q $'\r' "$scratch/out" "$scratch/err" || fail "a progress bar without a terminal"
}

a_terminal_gets_a_progress_bar() {
    TERM=xterm SHELL=$BASH script -qec "${gradwire@Q} train -n 2 ${small[*]}" /dev/null \
        </dev/null >"$scratch/out"
    grep -qE 'epoch 2/2 \[#+\.+\] +[0-9]+%' "$scratch/out" || fail "$(<"$scratch/out")"
}

one_rank_needs_no_launcher() {
    train run --model softmax --train-samples 2000 --test-samples 500 --steps 70
    expect run 'first.layout == "784-10" and map(.steps)[1:] == [32, 64, 70, 70]'
    expect run 'last | .test_accuracy > 0.7 and .wire_bytes == 0 and .distance == 0'
}

a_launcher_gives_the_same_bits() {
    train own -n 2 "${small[@]}"
    "$gradwire" run -n 2 -- "$gradwire" train --json "${small[@]}" >"$scratch/run"
    expect run "last.parameter_hash == \"$(result own parameter_hash)\""
}

# The shares are 5, 4, 4 and 4 samples, and two ranks have no test sample.
uneven_shares_take_the_same_steps() {
    train run -n 4 --hidden 4 --train-samples 17 --test-samples 2 --batch 4 --epochs 2
    expect run 'last | .event == "result" and .steps == 4'
}

# Momentum is linear, so the two differ by rounding alone.
gossip_on_the_full_graph_is_allreduce() {
    train full -n 4 "${small[@]}" --graph full
    train run -n 4 "${small[@]}" --algorithm allreduce
    expect run "last | .distance < 1e-5 and (.test_loss - $(result full test_loss) | fabs) < 1e-3"
    expect run '.[1].test_loss > .[2].test_loss'
}

bad_flags_are_refused() {
    local flags
    for flags in '-n 0' '--epochs 0' '--epochs 1.5' '--batch -1' '--seed x' '--steps 0' \
        '--learning-rate nan' '--learning-rate 0,1' '--momentum 1' '--weight-decay -1' \
        '--hidden 8,' '--hidden 0' '--hidden 8x8' '--hidden 1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1' \
        '--model rnn' '--algorithm adam' '--hidden 8 --model softmax' --data --bogus stray; do
        # shellcheck disable=SC2086 # several words
        refused 2 "${flags%% *}" train $flags
    done
    "$gradwire" train --help | grep -- --learning-rate >/dev/null
}

bad_settings_are_reported_once() {
    refused 1 int3 train -n 3 "${small[@]}" --codec int3
    refused 1 "3 ranks cannot share 2" train -n 3 --train-samples 2
    refused 1 "cannot open the data folder" train -n 3 --json --data "$scratch/"$'"\xff\n'
    expect out 'length == 1 and (last | .event == "error" and .test_accuracy == null)'
}

# on_rank_1 TEXT OPTION...: rank 1 alone gets these options.
on_rank_1() {
    # shellcheck disable=SC2016 # for each rank's own shell
    refused 1 "$1" run -n 3 -- bash -c '((GW_RANK == 1)) || set --; exec "$0" train '"${small[*]}"' "$@"' \
        "$gradwire" "${@:2}"
}

one_odd_rank_stops_them_all() {
    mkdir "$scratch/cut"
    ln -s "$DATA"/t10k-* "$DATA"/train-labels* "$scratch/cut"
    head -c 100000 "$DATA/train-images-idx3-ubyte.gz" >"$scratch/cut/train-images-idx3-ubyte.gz"
    on_rank_1 "rank 1: $scratch/cut/train-images-idx3-ubyte.gz is cut short" --data "$scratch/cut"
    on_rank_1 "rank 1: not the same seed" --seed 5
    on_rank_1 "rank 1: not the same training data" --train-samples 999
    on_rank_1 "rank 1: not the same algorithm" --algorithm allreduce
}

divergence_is_explained() {
    local flags
    for flags in '--codec none' '--codec int8' '--codec fp16' '--algorithm allreduce'; do
        # shellcheck disable=SC2086 # several words
        refused 1 "the training diverged in step" train -n 4 --json "${small[@]}" --batch 8 \
            --learning-rate 100000 $flags
        expect out 'last | .diverged and .train_loss == null and (.error | test("--learning-rate"))'
    done
}

run_checks json_has_every_field wire_bytes_count_training_alone the_table_has_a_row_per_epoch \
    a_terminal_gets_a_progress_bar one_rank_needs_no_launcher a_launcher_gives_the_same_bits \
    uneven_shares_take_the_same_steps gossip_on_the_full_graph_is_allreduce bad_flags_are_refused \
    bad_settings_are_reported_once one_odd_rank_stops_them_all divergence_is_explained
