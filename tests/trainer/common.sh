# shellcheck shell=bash
# For the tests of `gradwire train`, which get the command's path as their first argument.
set -euo pipefail

gradwire=$1
readonly DATA=/usr/share/datasets/fashion-mnist

fail() {
    echo "FAILED: $*"
    exit 1
}

skip() {
    [[ ${CI:-} != true ]] || fail "$*"
    echo "skipped: $*"
    exit 77
}

command -v jq >/dev/null || skip "jq is not installed"
[[ -d $DATA ]] || skip "the package dataset-fashion-mnist is not installed"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# train NAME OPTION...: keep the run's JSON Lines as NAME.
train() {
    local name=$1
    shift
    "$gradwire" train --json "$@" >"$scratch/$name" || fail "gradwire train $* exited with $?"
}

# result NAME FIELD: a field of the run's last line.
result() {
    jq -esr "last.$2" "$scratch/$1"
}

# expect NAME FILTER: FILTER is true of the array of the run's lines.
expect() {
    jq -es "$2" "$scratch/$1" >/dev/null || fail "not ($2) in: $(<"$scratch/$1")"
}

# refused STATUS TEXT ARGUMENT...: `gradwire ARGUMENT...` exits with STATUS and says TEXT once.
refused() {
    local expected=$1 text=$2 status=0
    shift 2
    "$gradwire" "$@" >"$scratch/out" 2>"$scratch/err" || status=$?
    ((status == expected)) || fail "$* exited with $status: $(<"$scratch/err")"
    [[ $(grep -cF -- "$text" "$scratch/err") == 1 ]] ||
        fail "$* did not say '$text' once: $(<"$scratch/err")"
}

# run_checks NAME...: run these functions, or those of them that $CHECKS names.
run_checks() {
    local check
    for check; do
        [[ " ${CHECKS:-$check} " == *" $check "* ]] || continue
        echo "$check"
        $check
    done
}
