# shellcheck shell=bash
# What the scripts share: the Debian packages, installing them, and configuring a build folder.
# shellcheck disable=SC2034 # the variables are for the scripts that source this file
# Sourcing this file moves to the root of the repository.

caller_folder=$PWD
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/../.." || exit
PATH=$PATH:/usr/sbin:/sbin

# The library, the command and its data set
DEMO_PACKAGES=(
    gcc libc6-dev meson ninja-build pkgconf
    libsodium-dev libjansson-dev libzstd-dev liblz4-dev zlib1g-dev
    libopenblas-dev libcsv-dev dataset-fashion-mnist
)
# Also the verbs and dpdk modules, the benchmark's peer and the tests
BUILD_PACKAGES=(
    "${DEMO_PACKAGES[@]}"
    libibverbs-dev ibverbs-providers libdpdk-dev libopenmpi-dev openmpi-bin libcmocka-dev g++
)
# Also what the tests run, and the guest
TEST_PACKAGES=(
    "${BUILD_PACKAGES[@]}"
    jq iproute2 ethtool nftables procps qemu-system-x86 busybox-static cpio kmod ibverbs-utils spin
    cmake
)
# Without a version, so that each release of Debian gives its own.
FUZZ_PACKAGES=("${DEMO_PACKAGES[@]}" libcmocka-dev g++ clang libclang-rt-dev)
PYTHON_PACKAGES=("${BUILD_PACKAGES[@]}" python3-dev python3-venv)
LINT_PACKAGES=("${PYTHON_PACKAGES[@]}" git clang-format clang-tidy shellcheck yamllint)
COMPARE_PACKAGES=("${TEST_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" dpdk-dev perftest)
PYTHON_TOOLS=$PWD/.cache/python

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# Install those of the named packages that are missing. With none missing it needs no privileges.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian, so nothing is installed. Needed are the equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local remedy="as root, run: apt-get update && apt-get install ${missing[*]}"
    if ((EUID != 0)); then
        command -v sudo >/dev/null || die "packages are missing and there is no sudo; $remedy"
        as_root=(sudo)
    fi
    say "Installing ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -q
        -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120)
    # An unrelated source that is down fails the update, yet the packages may still be there.
    "${apt[@]}" update >&2 || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
        die "the packages could not be installed; $remedy"
}

# What Debian lacks or has only in old versions comes from PyPI. Scripts may call this side by side.
install_python_tools() {
    local wanted=scripts/lib/requirements.txt
    install_packages "${PYTHON_PACKAGES[@]}"
    mkdir -p .cache
    (
        flock 9
        ! cmp -s $wanted "$PYTHON_TOOLS/installed" || exit 0
        say "Installing $wanted into $PYTHON_TOOLS"
        python3 -m venv --clear "$PYTHON_TOOLS" &&
            "$PYTHON_TOOLS/bin/pip" install --quiet --no-compile --disable-pip-version-check \
                --requirement $wanted &&
            cp $wanted "$PYTHON_TOOLS/installed"
    ) 9>.cache/python.lock || die "the Python tools could not be installed"
}

# configure FOLDER [MESON OPTION...]; a folder that exists looks again for what it did not find.
configure() {
    local folder=$1 again=() output
    shift
    if ! mkdir -p "$folder" || [[ ! -w $folder ]]; then
        die "cannot write to $PWD/$folder; use a checkout of your own, or chown this one"
    fi
    [[ ! -f $folder/build.ninja ]] || again=(--reconfigure)
    say "Configuring $folder"
    output=$(meson setup "${again[@]}" "$@" "$folder" 2>&1) || die "meson failed:"$'\n'"$output"
}

# As configure, and a part whose packages are not found is an error.
configure_everything() {
    configure "$@" -Dverbs=enabled -Ddpdk=enabled -Dmpi=enabled -Dtests=enabled
}

# compile FOLDER [TARGET...]
compile() {
    local quiet=()
    [[ -t 2 ]] || quiet=(--quiet)
    say "Building $1"
    ninja "${quiet[@]}" -C "$@" >&2
}
