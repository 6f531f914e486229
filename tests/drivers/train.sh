#!/usr/bin/env bash
# train.sh GRADWIRE LAUNCHER DRIVER RANKS LANES...: on each count of lanes, training ends with the
# bits that it has on one lane of shm. LAUNCHER is GRADWIRE, or stands in for it.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/../trainer/common.sh"
launcher=$2 driver=$3 ranks=$4
shift 4

# The 203,530 parameters are enough to be striped over lanes.
options=(--hidden 256 --batch 8 --train-samples $((16 * ranks)) --test-samples 20 --epochs 2)
GW_LANES=1 train reference -n "$ranks" --driver shm "${options[@]}"
for lanes; do
    GW_LANES=$lanes "$launcher" run -n "$ranks" --driver "$driver" -- \
        "$gradwire" train --json "${options[@]}" >"$scratch/tested" || fail "on $lanes lanes"
    expect tested "last | .driver == \"$driver\" and
        .parameter_hash == \"$(result reference parameter_hash)\""
    echo "$lanes lanes: $(result tested parameter_hash)"
done
