# shellcheck shell=bash
# The guest's kernel: Debian's package, unpacked into a cache and never installed.

# Unpack the package that linux-image-amd64 depends on into the empty folder $1.
unpack_kernel() (
    cd "$1" || return
    package=$(apt-cache depends linux-image-amd64 2>/dev/null |
        awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2; exit }')
    if [[ -z $package ]]; then
        echo "vm: apt does not know linux-image-amd64; on Debian, run apt-get update" >&2
        return 1
    fi
    echo "vm: fetching $package, once" >&2
    release=${package#linux-image-}
    apt-get -qq -o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 download "$package" >&2 &&
        dpkg-deb -x ./*.deb . &&
        { [[ -d lib ]] || ln -s usr/lib lib; } &&
        mv "boot/vmlinuz-$release" vmlinuz &&
        rm -rf ./*.deb boot usr/share lib/modules/*/kernel/{sound,drivers/{gpu,media,net/wireless}} &&
        depmod -b . "$release" &&
        echo "$release" >release &&
        chmod -R a+rX .
)

# Print the folder of the kernel, after fetching it if no cache has it. What root has fetched
# serves every user.
cached_kernel() {
    local caches=(/var/cache/gradwire "${XDG_CACHE_HOME:-${HOME:-}/.cache}/gradwire") cache staging
    [[ -z ${GW_VM_CACHE:-} ]] || caches=("$GW_VM_CACHE")
    for cache in "${caches[@]}"; do
        if [[ -r $cache/kernel/release ]]; then
            readlink -f "$cache/kernel"
            return
        fi
    done
    for cache in "${caches[@]}"; do
        (umask 022 && mkdir -p "$cache") 2>/dev/null || continue
        staging=$(mktemp -d "$cache/staging.XXXXXX" 2>/dev/null) || continue
        # The rename is atomic, and fails harmlessly if another run was first.
        unpack_kernel "$staging" && mv -T "$staging" "$cache/kernel" 2>/dev/null
        rm -rf "$staging"
        [[ -r $cache/kernel/release ]] && readlink -f "$cache/kernel"
        return
    done
    echo "vm: cannot write to ${caches[*]}; name another folder in GW_VM_CACHE" >&2
    return 1
}
