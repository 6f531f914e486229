#!/usr/bin/env bash
# Install into a temporary folder, and use the result as an outside program would.
# usage: install.sh BUILD-FOLDER PREFIX LIBDIR VERSION [MODULE...]
set -euo pipefail
build=$1 configured_prefix=$2 libdir=$3 version=$4
modules=("${@:5}")
source=$(readlink -f "$(dirname "$0")/../..")

scratch=$(readlink -f "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/root$configured_prefix
lib=$prefix/$libdir
headers=$prefix/include/gradwire
unset LD_LIBRARY_PATH GW_MODULE_DIR

fail() {
    echo "$*" >&2
    exit 1
}

flags() {
    PKG_CONFIG_PATH=$lib/pkgconfig pkg-config "$@" gradwire
}

needed_by() {
    readelf --dynamic "$1" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'
}

defined_in() {
    nm --defined-only --extern-only --format=posix "$@" | awk 'NF > 1 && $1 !~ /:$/ {print $1}' |
        sort -u
}

has_every_file() {
    local file
    for file in "$lib"/libgradwire.{so,so."${version%%.*}",a} "$lib/pkgconfig/gradwire.pc" \
        "$headers/gradwire.h" "$prefix/bin/gradwire"; do
        [[ -f $file ]] || fail "$file is missing"
    done
    [[ $(flags --modversion) == "$version" ]] || fail "gradwire.pc has another version"
    diff -r "$source/engine/include" "$prefix/include" || fail "these are not the public headers"
}

exports_the_header_and_no_more() {
    local declared
    declared=$(sed -n 's/^GW_API [^(]*\b\(gw_[a-z0-9_]*\)(.*/\1/p' "$headers"/*.h | sort)
    diff -u --label declared --label exported <(echo "$declared") \
        <(defined_in --dynamic "$lib/libgradwire.so")
}

keeps_to_its_prefix_when_static() {
    local symbols
    symbols=$(defined_in "$lib/libgradwire.a")
    grep -qx gw_open <<<"$symbols" || fail "libgradwire.a lacks gw_open"
    if grep -v '^gw_' <<<"$symbols"; then
        fail "libgradwire.a defines these, which could clash with a program's own"
    fi
}

needs_no_heavy_library() {
    local needs
    needs=$(needed_by "$lib/libgradwire.so" && flags --static --libs-only-l)
    grep -q '^libc\.so' <<<"$needs" || fail "cannot tell what libgradwire.so needs"
    if grep -Ei 'blas|verbs|rdma|rte_|dpdk|mpi' <<<"$needs"; then
        fail "libgradwire must not need these"
    fi
}

# build_examples FOLDER LINK-FLAG...
build_examples() {
    local folder=$scratch/$1 name compile_flags
    shift
    read -ra compile_flags <<<"$(flags --cflags)"
    mkdir "$folder"
    for name in messages average overlap; do
        cc -std=c11 -Wall -Wextra -Wpedantic -Werror "${compile_flags[@]}" \
            "$source/examples/$name.c" -o "$folder/$name" "$@"
    done
}

run_examples() {
    "$source/tests/examples/examples.sh" "$prefix/bin/gradwire" "$scratch/$1"/{messages,average,overlap}
}

links_shared() {
    local link_flags
    read -ra link_flags <<<"$(flags --libs)"
    build_examples shared "${link_flags[@]}"
    [[ $(needed_by "$scratch/shared/average") == *"libgradwire.so.${version%%.*}"* ]] ||
        fail "the example does not use the shared library"
    LD_LIBRARY_PATH=$lib run_examples shared
}

links_static() {
    local link_flags
    read -ra link_flags <<<"$(flags --static --libs)"
    build_examples static "${link_flags[@]/#-lgradwire/-l:libgradwire.a}"
    [[ $(needed_by "$scratch/static/average") != *gradwire* ]] ||
        fail "the example does not use the static library"
    run_examples static
}

links_from_cpp17() {
    local all_flags
    read -ra all_flags <<<"$(flags --cflags --libs)"
    c++ -std=c++17 -Wall -Wextra -Wpedantic -Wold-style-cast -Werror \
        "$source/tests/install/from_cpp.cpp" -o "$scratch/from_cpp" "${all_flags[@]}"
    GW_KEY=unused LD_LIBRARY_PATH=$lib timeout 60 "$scratch/from_cpp"
}

links_from_cmake() {
    PKG_CONFIG_PATH=$lib/pkgconfig cmake -S "$source/examples/cmake" -B "$scratch/cmake" -G Ninja
    cmake --build "$scratch/cmake"
    timeout 60 "$prefix/bin/gradwire" run -n 2 -- "$scratch/cmake/average"
}

finds_its_library_and_modules() {
    local loaded module file
    LD_DEBUG=files LD_DEBUG_OUTPUT=$scratch/loader timeout 60 "$prefix/bin/gradwire" info >/dev/null
    loaded=$(sed -n 's/.*calling init: \(.*gradwire[^/]*\)$/\1/p' "$scratch"/loader.* |
        xargs -r -d '\n' readlink -f)
    grep -qxF "$(readlink -f "$lib/libgradwire.so")" <<<"$loaded" ||
        fail "the command did not load the installed library, but: $loaded"
    for module in "${modules[@]}"; do
        file=$lib/gradwire/gradwire-$module.so
        grep -qxF "$file" <<<"$loaded" || fail "the command did not load $file, but: $loaded"
        [[ $(defined_in --dynamic "$file") == gw_module_driver ]] ||
            fail "$file exports more than its entry point"
    done
}

meson install -C "$build" --no-rebuild --quiet --destdir "$scratch/root"
sed -i "s|^prefix=.*|prefix=$prefix|" "$lib/pkgconfig/gradwire.pc"
for check in has_every_file exports_the_header_and_no_more keeps_to_its_prefix_when_static \
    needs_no_heavy_library links_shared links_static links_from_cpp17 links_from_cmake \
    finds_its_library_and_modules; do
    echo "$check"
    "$check"
done
