#!/usr/bin/env bash
# The accuracy of the cnn in docs/data.md.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

for ranks in 8 4; do
    train run -n $ranks --model cnn
    tail -n 1 "$scratch/run"
    expect run 'last.test_accuracy >= 0.9'
done
