#!/usr/bin/env bash
# In each epoch the trainers must see every node once, and they must find the labels' rule.
# usage: samplers.sh GRADWIRE SAMPLERS
set -euo pipefail

for ranks in 2 5; do
    printed=$(timeout 60 "$1" run -n "$ranks" -- "$2" </dev/null)
    diff -u <(printf 'epoch %d: 6000 nodes, label = 3.00 x + 1.00\n' 0 1 2) - <<<"$printed"
done
