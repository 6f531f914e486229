#!/usr/bin/env bash
# Kill or freeze a rank at a seeded moment, again and again, until a case fails.
# usage: soak.sh CONFORMANCE FAULTS [OPTION...], where FAULT_SEED may give the first seed.
set -euo pipefail
suite=$1 faults=$2 first=${FAULT_SEED:-1}
shift 2

# Those that wait for a timeout come round less often.
cases=(detected_in_open detected_amid_shards_when_frozen)
for _ in {1..6}; do
    cases+=(detected_amid_shards_when_killed detected_in_close shrink_outlives_its_coordinators
        heals_a_random_fault)
done

for ((seed = first; seed < first + faults; seed++)); do
    name=${cases[seed % ${#cases[@]}]}
    if ! output=$(FAULT_SEED=$seed "$suite" --patience 2 "$@" "$name" 2>&1); then
        echo "$output"
        echo "FAULT_SEED=$seed failed in $name"
        exit 1
    fi
done
echo "$faults faults passed"
