#!/usr/bin/env bash
# train.sh GRADWIRE RANKS LANES...: on the devices in $PORTS, training ends with the bits of shm.
# shellcheck source=tests/trainer/common.sh
source "$(dirname "$0")/../../trainer/common.sh"
ranks=$2
shift 2

# The 203,530 parameters are enough to be striped over lanes.
options=(--hidden 256 --batch 8 --train-samples $((16 * ranks)) --test-samples 20 --epochs 2)
train reference -n "$ranks" --driver shm "${options[@]}"
for lanes; do
    GW_LANES=$lanes "$(dirname "$0")/launcher.sh" run -n "$ranks" --driver dpdk -- \
        "$gradwire" train --json "${options[@]}" >"$scratch/tested" || fail "on $lanes lanes"
    expect tested "last | .driver == \"dpdk\" and
        .parameter_hash == \"$(result reference parameter_hash)\""
    echo "$lanes lanes: $(result tested parameter_hash)"
done
