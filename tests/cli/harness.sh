# shellcheck shell=bash
# For tests of the command. A script defines functions named test_*, and then calls run_tests.
# Each runs in a folder of its own. $GRADWIRE is the command.
set -uo pipefail

# The caller's job must not leak into ours.
unset GW_RANK GW_SIZE GW_RENDEZVOUS GW_DRIVER GW_DPDK_PORT GW_DPDK_ADDRESS
export LC_ALL=C

fail() {
    echo "FAILED: $*"
    for file in out err; do
        [[ ! -s $file ]] || sed "s/^/    $file: /" $file
    done
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# expect STATUS COMMAND...: run it, with its output in the files out and err.
expect() {
    local wanted=$1 status=0
    shift
    timeout --kill-after 5 120 "$@" >out 2>err || status=$?
    ((status == wanted)) || fail "status $status instead of $wanted from: $*"
}

has() {
    grep -Eq -- "$2" "$1" || fail "$1 lacks /$2/"
}

lacks() {
    ! grep -Eq -- "$2" "$1" || fail "$1 has /$2/"
}

same() {
    [[ $1 == "$2" ]] || fail "got '$1' instead of '$2'"
}

# holds FILTER: jq's verdict on the array of the JSON lines in out.
holds() {
    jq -es "length > 0 and ($1)" out >/dev/null || fail "this does not hold: $1"
}

# refuses PATTERN ARGUMENT...: bad usage is explained, and prints no result.
refuses() {
    local pattern=$1
    shift
    expect 2 "$GRADWIRE" "$@"
    has err "$pattern"
    [[ ! -s out ]] || fail "there is output despite bad usage"
}

# eventually COMMAND...: wait up to 30 s for it to succeed.
eventually() {
    local deadline=$((SECONDS + 30))
    until "$@"; do
        ((SECONDS < deadline)) || fail "waited in vain for: $*"
        sleep 0.02
    done
}

# run_tests [NAME...]: all by default. Exits 77 only if every one skipped.
run_tests() {
    local names=("$@") name status passed=0 failed=0
    ((${#names[@]})) || mapfile -t names < <(compgen -A function test_)
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    for name in "${names[@]}"; do
        echo "$name"
        mkdir "$scratch/$name"
        (cd "$scratch/$name" && "$name") </dev/null
        status=$?
        ((status != 0)) || passed=$((passed + 1))
        ((status == 0 || status == 77)) || failed=$((failed + 1))
    done
    ((failed == 0)) || exit 1
    ((passed > 0)) || exit 77
}
