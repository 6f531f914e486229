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
)
# Without a version, so that each release of Debian gives its own.
FUZZ_PACKAGES=("${DEMO_PACKAGES[@]}" libcmocka-dev g++ clang libclang-rt-dev)
LINT_PACKAGES=("${BUILD_PACKAGES[@]}" git clang-format clang-tidy shellcheck yamllint)
PYTHON_LINT_PACKAGES=(python3-venv)
# Debian 12 has no ruff, so these two come from PyPI, into .cache.
PYTHON_LINTERS=(ruff==0.6.9 mypy==1.11.2)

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
