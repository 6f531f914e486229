# shellcheck shell=bash
# Where the checks on other systems get Debian's packages, and where they keep them.

# The Debian mirror in this machine's apt sources.
configured_mirror() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 2>/dev/null | sed -n 1p)
    [[ -n $mirror ]] || die "apt knows no Debian mirror; run apt-get update, or give --mirror URL"
    echo "${mirror%/}"
}

# check_folder NAME: make a folder that outlasts the run, and print it.
check_folder() {
    local folder=${GW_CHECK_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gradwire}/$1
    mkdir -p "$folder" || die "cannot make $folder; name another place in GW_CHECK_CACHE"
    readlink -f "$folder"
}
