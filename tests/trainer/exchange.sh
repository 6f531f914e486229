#!/usr/bin/env bash
# The flags of `gradwire train` that say what the ranks exchange, and when.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

# 12,730 parameters, and 64 steps.
small=(-n 4 --hidden 16 --train-samples 1024 --test-samples 200 --batch 16 --epochs 4)
train plain "${small[@]}"
bytes=$(result plain wire_bytes)

# learns LEAST MOST OPTION...: nearly as `plain` does, with that share of its bytes and other bits.
learns() {
    train run "${small[@]}" "${@:3}"
    expect run "last | .test_accuracy > $(result plain test_accuracy) - 0.1
        and .wire_bytes / $bytes > $1 and .wire_bytes / $bytes < $2
        and .parameter_hash != \"$(result plain parameter_hash)\""
}

graphs_and_methods_learn() {
    learns 0.49 0.51 --graph one-peer
    learns 0.49 0.51 --graph epidemic:1 --push-sum
    learns 0.02 0.05 --codec sign --consensus-step 0.25
    expect run 'first.layers == [{name: "all", parameters: 12730, codec: "sign",
        consensus_step: 0.25}]'
    learns 0.1 0.15 --codec topk:0.1 --method partial
    expect run 'first | .method == "partial" and .layers[0].consensus_step == null'
}

# The masses are uneven on this graph. Left undivided, some ranks' labels would count for more.
push_sum_counts_every_rank_alike() {
    local skewed=(-n 4 --model softmax --partition by-label --train-samples 1024 --test-samples 200
        --batch 16 --epochs 4 --learning-rate 0.0001)
    printf '%s\n' '0 1' '1 2' '2 3' '3 0' '1 0' '2 0' >"$scratch/edges"
    train even "${skewed[@]}" --algorithm allreduce
    train run "${skewed[@]}" --graph "directed:$scratch/edges"
    expect run "last.test_loss - $(result even test_loss) | fabs < 0.006"
}

overlap_keeps_the_rounds_and_the_local_updates() {
    learns 0.99 1.01 --overlap
    expect run 'first.overlap == 1'
    learns 0.99 1.01 --overlap 3
    expect run 'first.overlap == 3'
}

# 64 steps make 12 rounds of 5 and a last one.
local_steps_save_rounds() {
    learns 0.2 0.21 --local-steps 5
    learns 0.2 0.21 --local-steps 5 --overlap=2
    learns 0.15 0.16 --local-steps 5 --algorithm allreduce
    expect run '.[1].distance > 0.01 and last.distance < 1e-5'
    # On the full graph a round takes the mean too.
    train full "${small[@]}" --local-steps 5 --graph full
    expect run "last.test_loss - $(result full test_loss) | fabs < 1e-3"
}

# Without error feedback, 1% of each gradient learns far less in 64 steps.
allreduce_takes_a_codec() {
    learns 0.01 0.05 --algorithm allreduce --codec topk:0.01
    expect run "last | .distance < 1e-5 and .train_loss < 1.3 * $(result plain train_loss)"
}

each_layer_may_have_its_codec() {
    learns 0.25 0.28 --codec sign --uncompressed-below 17 --layer-codec '*.weight=int8' \
        --layer-codec fc2=bf16
    expect run 'first.layers | map([.name, .codec]) == [["fc1.weight", "int8"],
        ["fc1.bias", "none"], ["fc2.weight", "bf16"], ["fc2.bias", "bf16"]]'
    train run "${small[@]}" --layer-codec 'fc1.*=zstd'
    expect run "last.parameter_hash == \"$(result plain parameter_hash)\""
}

bad_combinations_are_refused_before_training() {
    refused 1 choco train --json "${small[@]}" --graph one-peer --codec sign --method choco
    expect out 'map(.event) == ["error"]'
    refused 1 gossipy train "${small[@]}" --method gossipy
    refused 1 int3 train "${small[@]}" --algorithm allreduce --layer-codec fc2=int3
    refused 1 "tensors are fc1.weight, fc1.bias" train "${small[@]}" --layer-codec fc3=none
    refused 0 "no effect on --algorithm allreduce" train "${small[@]}" --steps 1 --overlap \
        --algorithm allreduce
}

bad_flags_are_refused() {
    local flags
    for flags in '--graph given' '--layer-codec int8' '--layer-codec fc1=' '--consensus-step 0' \
        '--consensus-step 0,5' '--overlap 17' '--local-steps 0' '--uncompressed-below x' --resume \
        '--checkpoint-every 5' '--save x --report x'; do
        # shellcheck disable=SC2086 # several words
        refused 2 "${flags%% *}" train $flags
    done
}

divergence_is_explained() {
    local flags
    for flags in '--codec topk:0.1 --overlap 2' '--algorithm allreduce --codec sign --local-steps 2'; do
        # shellcheck disable=SC2086 # several words
        refused 1 "the training diverged in step" train "${small[@]}" --learning-rate 100000 $flags
    done
}

the_compression_benchmark_draws_its_runs() {
    local status=0
    ln -s "$(realpath "$gradwire")" "$scratch/gradwire"
    "$(dirname "$0")/../../bench/compression" --build "$scratch" --setting '--codec bf16' \
        -- "${small[@]}" --steps 4 >"$scratch/out" 2>"$scratch/err" || status=$?
    ((status == 1)) || fail "it exited with $status: $(<"$scratch/err")"
    grep -qE '^\| .bf16.( \| [0-9]+ kB \| 2\.0 \| [0-9.]+%){2} \|$' \
        "$scratch/compression/compression.md" || fail "$(<"$scratch/out")"
    [[ $(grep -c '<circle' "$scratch/compression/compression.svg") == 6 ]] || fail "marks are missing"
}

run_checks graphs_and_methods_learn push_sum_counts_every_rank_alike \
    overlap_keeps_the_rounds_and_the_local_updates \
    local_steps_save_rounds allreduce_takes_a_codec each_layer_may_have_its_codec \
    bad_combinations_are_refused_before_training bad_flags_are_refused divergence_is_explained \
    the_compression_benchmark_draws_its_runs
