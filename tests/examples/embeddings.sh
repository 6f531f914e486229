#!/usr/bin/env bash
# The example $EMBEDDINGS learns, and goes on from its file on another number of ranks.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

error_of() {
    sed -n "s/^the mean squared error $1 training is //p" out
}

test_it_learns_and_resumes() {
    local trained
    expect 0 "$GRADWIRE" run -n 3 -- "$EMBEDDINGS" saved.table
    trained=$(error_of after)
    jq -en "$(error_of before) > 0.4 and $trained < 0.02" >/dev/null || fail "it did not learn"
    expect 0 env GW_KEY=unused "$EMBEDDINGS" saved.table
    same "$(error_of before)" "$trained"
    jq -en "$(error_of after) < $trained" >/dev/null || fail "it did not learn on"
}

run_tests "$@"
