#!/usr/bin/env bash
# The manual lists all that is public, and nothing that is gone.
# shellcheck disable=SC2016 # the backquotes are Markdown's
# shellcheck source=tests/cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"
root=$(realpath "$(dirname "$0")/../..")

# lists_exactly PAGE NAME...: those that the page has are in the file listed.
lists_exactly() {
    (($# > 1)) || fail "no names were found"
    printf '%s\n' "${@:2}" | sort -u | diff - <(sort -u listed) >out ||
        fail "$1 lacks the names after <, and should not have those after >"
}

test_every_function() {
    local names
    mapfile -t names < <(cat "$root"/engine/include/gradwire/*.h | grep -v '^#' | tr '\n' ' ' |
        grep -oP 'GW_API [^(;]*?\Kgw_\w+(?=\()')
    cut -s -d '|' -f 2 "$root/docs/reference.md" | grep -oP '`\Kgw_\w+' >listed
    lists_exactly docs/reference.md "${names[@]}"
}

test_every_setting() {
    local names
    expect 0 "$GRADWIRE" info --json
    mapfile -t names < <(jq -r '.settings[].name' out)
    grep '^|' "$root/docs/settings.md" | grep -oP '`\KGW_\w+' >listed
    lists_exactly docs/settings.md "${names[@]}"
}

run_tests "$@"
