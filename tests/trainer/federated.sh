#!/usr/bin/env bash
# federated.sh GRADWIRE REFERENCE: what the algorithms with a server compute, print and refuse.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"
reference=$2

exact=(-n 3 --model svm --samples 600 --batch 0 --partition by-label --lr 0.01 --rounds 12
    --save "$scratch/model")
small=(--algorithm fedavg --hidden 16 --samples 400 --clients 12 --rounds 3 --local-steps 3 --batch 8)
tau=(--algorithm adaptive-tau --model svm --samples 300)
costs=(--budget 5 --step-cost 0.013 --round-cost 0.13)

# saved_model_is CONDITION CLIENTS STEPS MU plain|yogi: of its distance from that reference.
saved_model_is() {
    "$reference" "$DATA" 600 "$2" 12 "$3" 0.01 "$4" "$5" "$scratch/model" | tee "$scratch/distance"
    expect distance "last $1"
}

same_bits() {
    expect "$1" "last.parameter_hash == \"$(result "$2" parameter_hash)\""
}

# The seven shares are unequal, so this needs the weights.
fedavg_is_centralized_descent() {
    train run "${exact[@]}" --algorithm fedavg --clients 7 --local-steps 1
    saved_model_is '< 1e-6' 1 1 0 plain
    train run "${exact[@]}" --algorithm fedavg --clients 7 --local-steps 1 --equal-weights
    saved_model_is '> 1e-2' 1 1 0 plain

    local mlp=(--hidden 16 --samples 600 --momentum 0 --weight-decay 0 --lr 0.1)
    train central "${mlp[@]}" --algorithm allreduce --batch 600 --steps 1
    train run -n 3 "${mlp[@]}" --algorithm fedavg --batch 0 --local-steps 1 --rounds 1 --clients 9 \
        --partition dirichlet:0.5
    expect run "last.test_loss / $(result central test_loss) - 1 | fabs < 1e-6"
}

fedprox_matches_the_reference() {
    train run "${exact[@]}" --algorithm fedprox --clients 4 --local-steps 5 --mu 3
    saved_model_is '< 1e-5' 4 5 3 plain
    saved_model_is '> 1e-3' 4 5 0 plain
}

fedyogi_matches_the_reference() {
    train run "${exact[@]}" --algorithm fedyogi --clients 4 --local-steps 5
    saved_model_is '< 1e-4' 4 5 0 yogi
}

rounds_are_reported() {
    train run -n 3 "${small[@]}" --clients-per-round 5 --test-every 2 --report "$scratch/page"
    expect run 'map(.event) == ["start", "round", "round", "round", "result"]'
    expect run 'first | .clients == 12 and .clients_per_round == 5 and .rounds == 3'
    expect run '.[1:4] | map(.updates) == [5, 5, 5] and map(.test_loss != null) == [false, true, true]'
    expect run 'last.test_accuracy == .[3].test_accuracy and last.seconds > 0 and last.driver == "shm"'
    # In each round two models go down and five changes come up.
    expect run 'last.wire_bytes / (3 * 7 * 4 * first.parameters) | . >= 1 and . < 1.1'
    [[ $(grep -c '^<tr><td>[23]</td>' "$scratch/page") == 2 ]] || fail "$(<"$scratch/page")"

    "$gradwire" train -n 2 "${small[@]}" --graph full --tau 3 >"$scratch/out" 2>"$scratch/err"
    grep -qE '^ +3 .*% +10 ' "$scratch/out" || fail "$(<"$scratch/out")"
    tail -n 1 "$scratch/out" | grep -qE '^test accuracy [0-9.]+% ' || fail "$(<"$scratch/out")"
    grep -q 'fedavg has no use for --tau$' "$scratch/err" || fail "$(<"$scratch/err")"

    # A round takes 10 x 2 x 4 of the 400 samples.
    train run -n 2 --algorithm fedavg --model svm --samples 400 --local-steps 2 --batch 4 --epochs 3
    expect run 'last.rounds == 15'
}

the_number_of_executors_changes_no_bit() {
    train one -n 2 "${small[@]}" --codec int8
    train run -n 4 "${small[@]}" --codec int8
    same_bits run one
}

uploads_are_compressed() {
    train plain -n 2 "${small[@]}"
    local codec
    for codec in int8 'topk:0.2+int8 --uncompressed-below 200'; do
        # shellcheck disable=SC2086 # several words
        train run -n 2 "${small[@]}" --codec $codec
        expect run "last.wire_bytes < 0.4 * $(result plain wire_bytes)"
        expect run "last.test_loss / $(result plain test_loss) | . != 1 and . > 0.9 and . < 1.25"
    done
}

a_client_has_settings_of_its_own() {
    local two=(-n 2 "${small[@]}" --clients 2) file=$scratch/clients.json
    train flags "${two[@]}" --lr 0.02 --local-steps 2 --batch 5 --momentum 0.5
    jq -n '{learning_rate: 0.02, local_steps: 2, batch: 5, momentum: 0.5} | {"1": ., "2": .}' >"$file"
    train run "${two[@]}" --client-settings "$file"
    same_bits run flags

    echo '{"2": {"learning_rate": 900000, "local_steps": 20}}' >"$file"
    train run "${two[@]}" --client-settings "$file" --codec int8 2>"$scratch/err"
    expect run 'last | .updates == 3 and .rejected == 3 and .test_loss < 2.3'
    grep -q 'client 2 overflowed in round 1' "$scratch/err" || fail "$(<"$scratch/err")"

    local case
    for case in '{"3": {}}|from 1 to 2' '{"1": {"lr": 1}}|is no setting' '{"1": 2}|an object' \
        '{"1": {"batch": 1.5}}|whole number' '{"1"|line 2' '[]|holds a list'; do
        echo "${case%|*}" >"$file"
        refused 1 "${case#*|}" train "${two[@]}" --client-settings "$file"
    done
}

the_learning_rate_decays() {
    train first -n 2 "${small[@]}" --rounds 1
    train run -n 2 "${small[@]}" --lr-decay 1e-30
    same_bits run first
}

# The map gives each sample the client that adaptive tau's iid does.
a_map_is_a_partition() {
    local map=$scratch/map.csv names=(zoe '"b,c"' 7) i
    echo client_id,sample_path,label_name,label_id >"$map"
    for ((i = 0; i < 300; i++)); do echo "${names[i % 3]},$i.png,x,0"; done >>"$map"
    train turns -n 4 "${tau[@]}" "${costs[@]}"
    train run -n 4 "${tau[@]}" "${costs[@]}" --partition "file:$map"
    same_bits run turns
    train run -n 2 --algorithm fedavg --model svm --samples 200 --rounds 1 --partition "file:$map"
    expect run 'first | .clients == 3 and .smallest_share == 66 and .largest_share == 67'
    train run -n 2 --model svm --samples 300 --epochs 3 --partition "file:$map"
    expect run 'first.smallest_share == 100 and first.largest_share == 200 and last.test_accuracy > 0.8'
    train run -n 2 --model svm --samples 300 --epochs 3 --partition replicated
    expect run 'first.smallest_share == 300 and last.test_accuracy > 0.8'
    refused 1 "has 300 rows after its header" train -n 2 "${small[@]}" --partition "file:$map"
    refused 1 "names only 3 clients" train -n 5 "${tau[@]}" --partition "file:$map"
}

tau_follows_the_data_on_minibatches() {
    train same -n 4 "${tau[@]}" "${costs[@]}" --batch 20 --partition replicated
    expect same 'last.tau_by_round[:4] == [1, 1, 10, 100] and .[3].delta == 0'
    train run -n 4 "${tau[@]}" "${costs[@]}" --batch 20 --partition by-label
    expect run 'last | (.tau_by_round | max < 50) and .test_accuracy > 0.85'
}

measured_costs_spend_the_budget() {
    train run -n 3 "${tau[@]}" --budget 0.2
    expect run '.[1:-1] | all(.step_cost > 0 and .round_cost > 0)'
    expect run '(.[1:-1] | map(.tau * .step_cost + .round_cost) | add) / last.spent - 1 | fabs < 1e-6'
    expect run 'last | .spent / .seconds | . > 0 and . <= 1'
    # It ends only when a round of ten times the steps, and the last one, might not fit.
    expect run '(.[1:-1] | map(10 * .tau * .step_cost + .round_cost) | max) * 2 + last.spent >= 0.2'
}

# At this rate the loss only grows, so the best model is the first: all zeros.
the_best_model_is_kept() {
    train run -n 3 "${tau[@]}" "${costs[@]}" --tau 5 --lr 30 2>"$scratch/err"
    expect run 'last | .model_round == 0 and .train_loss == 0.5'
    grep -q 'the parameters overflowed' "$scratch/err" || fail "$(<"$scratch/err")"
    train run -n 3 "${tau[@]}" "${costs[@]}" --tau 5 --no-min-loss
    expect run 'last | .model_round == .rounds and .tau_by_round == [range(25) | 5] + [1]'
}

# Rank 1 has other flags, and rank 2 other data.
executors_take_the_servers_settings() {
    mkdir "$scratch/other"
    ln -s "$DATA"/train-* "$scratch/other"
    ln -s "$DATA"/train-images-idx3-ubyte.gz "$scratch/other/t10k-images-idx3-ubyte.gz"
    ln -s "$DATA"/train-labels-idx1-ubyte.gz "$scratch/other/t10k-labels-idx1-ubyte.gz"
    train clean -n 2 "${small[@]}"
    # shellcheck disable=SC2016 # for each rank's own shell
    OTHER=$scratch/other refused 1 "rank 2: the test data in" run -n 3 --keep-going -- bash -c '
        case $GW_RANK in
        1) set -- --algorithm adaptive-tau --seed 9 ;;
        2) set -- "$@" --data "$OTHER" ;;
        esac
        exec "$0" train --json "$@"' "$gradwire" "${small[@]}"
    same_bits out clean
    # shellcheck disable=SC2016
    refused 1 "rank 0 has --algorithm fedavg, but another" run -n 2 --keep-going -- bash -c \
        '((GW_RANK == 0)) || set -- --samples 100; exec "$0" train "$@"' "$gradwire" "${small[@]}"
}

bad_settings_are_refused() {
    local flags
    for flags in '--clients 0' '--over-commit 0.5' '--deadline 0' '--deadline 1s' '--beta1 1' \
        '--tau 0' '--tau 1,' '--tau adaptively' '--budget nan' '--step-cost 0' '--partition file:' \
        '--batch 0' '--checkpoint x --algorithm fedavg' '--save x --algorithm adaptive-tau --tau 1,2' \
        '--method feedback --algorithm fedavg'; do
        # shellcheck disable=SC2086 # several words
        refused 2 "${flags%% *}" train $flags
    done
    refused 2 "saves no checkpoints, so leave out --resume" train --algorithm fedyogi --resume
    refused 1 "start 2 ranks or more" train "${small[@]}"
    printf 'client_id\na\nb\na\n' >"$scratch/map.csv"
    refused 1 "names only 2 clients" train -n 3 --samples 3 --partition "file:$scratch/map.csv"
    refused 1 int3 train -n 3 "${small[@]}" --codec int3
    refused 1 "401 clients cannot share 400" train -n 2 "${small[@]}" --clients 401
    refused 1 "only 12 clients" train -n 2 "${small[@]}" --clients-per-round 13
    refused 1 "counts only 10" train -n 2 "${small[@]}" --quorum 11
    refused 1 "diverged in round 1" train -n 3 --json "${small[@]}" --lr 900000 --local-steps 20
    expect out 'last.diverged'
}

run_checks fedavg_is_centralized_descent fedprox_matches_the_reference \
    fedyogi_matches_the_reference rounds_are_reported the_number_of_executors_changes_no_bit \
    uploads_are_compressed a_client_has_settings_of_its_own the_learning_rate_decays \
    a_map_is_a_partition tau_follows_the_data_on_minibatches measured_costs_spend_the_budget \
    the_best_model_is_kept executors_take_the_servers_settings bad_settings_are_refused
