#!/usr/bin/env bash
# adaptive_tau.sh GRADWIRE: the runs of the paper's own program are reproduced.
# The figures are the output of IBM/adaptive-federated-learning b6bc482, in float64, on the first
# 1000 training and test images of Fashion-MNIST.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

settings=(-n 6 --algorithm adaptive-tau --model svm --samples 1000 --batch 0 --lr 0.01 --budget 15
    --step-cost 0.02 --round-cost 0.137)

# reproduces PARTITION LOSSES ACCURACIES TAUS: the first two are for tau adaptive, 1, 10 and 100.
# In TAUS, [T, N] stands for N rounds. That program never counts the first test image as right.
reproduces() {
    train sweep "${settings[@]}" --partition "$1" --tau adaptive,1,10,100
    jq -c 'select(.event == "result")' "$scratch/sweep" >"$scratch/$1"
    jq -r '"\(.tau): loss \(.train_loss), accuracy \(.test_accuracy)"' "$scratch/$1"
    expect "$1" 'map(.tau) == ["adaptive", 1, 10, 100]'
    expect "$1" "first.tau_by_round == [$4[] | if type == \"array\" then .[0] + 0 * range(.[1]) else . end]"
    expect "$1" "[map(.train_loss), $2] | transpose | all(.[0] / .[1] - 1 | fabs < 0.001)"
    expect "$1" "[map(.test_accuracy), $3] | transpose | all(.[0] - .[1] | . > -1e-6 and . < 0.0011)"
}

iid() {
    reproduces iid '[0.10395409, 0.12882703, 0.10541196, 0.10338421]' '[0.957, 0.942, 0.956, 0.958]' \
        '[1, 1, 6, 6, 11, 11, 16, 17, 21, 22, 25, 26, 28, 28, 30, 30, 31, 31, [32, 6], 33, 1, 1]'
}

by_label() {
    reproduces by-label '[0.11342103, 0.12882703, 0.11211393, 0.16301227]' \
        '[0.944, 0.942, 0.947, 0.913]' '[1, 1, 3, 3, [4, 4], [5, 3], [6, 3], [7, 3], [8, 36], 6, 1]'
    # A run of a sweep is the run on its own.
    train alone "${settings[@]}" --partition by-label
    expect by-label "first.tau_by_round == $(jq -sc last.tau_by_round "$scratch/alone")"
    train alone "${settings[@]}" --partition by-label --tau 10
    expect by-label ".[2].parameter_hash == \"$(result alone parameter_hash)\""
}

replicated() {
    reproduces replicated '[0.1028291, 0.12882703, 0.10523471, 0.10270509]' \
        '[0.958, 0.942, 0.957, 0.958]' '[1, 1, 10, [100, 6], 61, 1]'
}

mixed() {
    reproduces mixed '[0.11584793, 0.12882703, 0.11513192, 0.17286356]' \
        '[0.95, 0.942, 0.952, 0.923]' '[1, 1, [2, 3], [3, 7], [4, 13], [5, 36], [6, 4], 5, 1]'
}

run_checks iid by_label replicated mixed
