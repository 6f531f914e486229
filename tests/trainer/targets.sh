#!/usr/bin/env bash
# The accuracy and the bytes of the runs in docs/training.md.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/common.sh"

train demo -n 4
tail -n 1 "$scratch/demo"
expect demo 'last.test_accuracy >= 0.87'

train allreduce -n 4 --epochs 20 --algorithm allreduce
train int8 -n 4 --epochs 20 --graph ring --codec int8
tail -qn 1 "$scratch/allreduce" "$scratch/int8"
expect int8 'first.layout == "784-256-128-100-10" and last.test_accuracy >= 0.883'
expect int8 "last.test_accuracy - $(result allreduce test_accuracy) | fabs <= 0.005"

# The demo is the same ring with the codec none, and every round sends the same bytes.
expect demo 'first | .graph == "ring" and .codec == "none"'
expect int8 "last | .wire_bytes / .steps <= 0.27 * $(result demo wire_bytes) / $(result demo steps)"
