# shellcheck shell=bash
# For tests of hosts that are set up badly. Each case works or fails with its remedy, for root and
# for a user without privileges.
# shellcheck source=tests/cli/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../cli/harness.sh"
PATH=$PATH:/usr/sbin:/sbin

# The build folder may lie where only its owner can look, so the command runs from a copy.
copy_command() {
    local built
    built=$(dirname "$GRADWIRE")
    chmod a+rx .. .
    cp -a "$GRADWIRE" "$built"/libgradwire.so.[0-9] "$built"/libgradwire.so.*[0-9].[0-9] \
        "$built"/gradwire-*.so .
    chmod a+rx ./*
    GRADWIRE=$PWD/gradwire
}

# In a user namespace there is nobody else to be, so there the user only loses its capabilities.
nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
"${nobody[@]}" true 2>/dev/null || nobody=(setpriv --bounding-set -all --inh-caps -all)
nobody+=(env HOME=/nonexistent)

quick=(bench check -t 0.001 -s 64K)

# works PREFIX... -- ARGUMENT...: a job of two ranks runs under that prefix.
works() {
    job 0 "$@"
    has out '^PASSED$'
}

# explains PATTERN PREFIX... -- ARGUMENT...: it fails instead, and says so.
explains() {
    local pattern=$1
    shift
    job 1 "$@"
    cat out >>err
    has err "$pattern"
}

job() {
    local status=$1 prefix=()
    shift
    while [[ $1 != -- ]]; do
        prefix+=("$1")
        shift
    done
    shift
    expect "$status" "${prefix[@]}" "$GRADWIRE" "${quick[@]}" "$@"
}

# for_both FUNCTION: call it with the prefix for this user, and then with that for nobody.
for_both() {
    copy_command
    "$1" env
    "$1" "${nobody[@]}"
}
