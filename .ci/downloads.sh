# shellcheck shell=bash
# A cache of downloads that every checkout on the machine shares. Source this file.

shopt -s inherit_errexit
cache=${XDG_CACHE_HOME:-$HOME/.cache}/simpleperf-build

die() {
    echo "$0: $*" >&2
    exit 1
}

# cached NAME COMMAND...: prints the path of a folder that COMMAND fills, on first use, as its
# current folder. A change to the command's words or to its function makes a new folder.
cached() (
    name=$1
    shift
    key=$({ echo "$*" && declare -f "$1"; } | cksum)
    folder=$cache/$name-${key%% *}
    mkdir -p "$cache"
    exec 9>"$folder.lock"
    flock 9
    if [[ ! -d $folder ]]; then
        echo "Fetching $name into $cache" >&2
        rm -rf "$folder.partial"
        mkdir "$folder.partial"
        cd "$folder.partial" || exit
        "$@" >&2
        mv "$folder.partial" "$folder"
    fi
    echo "$folder"
)

# unpack_debs ARCH APT_ARGUMENT...: unpacks Debian packages into the current folder. The arguments
# are `download PACKAGE...`, or `install PACKAGE...` to bring their dependencies too. ARCH `host`
# means this machine's architecture and release, less the dependencies that it already has.
# `install` prefers backports, unless `suite` names the one suite to use.
#
# apt runs on state of its own, so this needs no root, starts no service and changes nothing.
unpack_debs() (
    arch=$1
    shift
    command -v apt-get >/dev/null || die "this needs Debian's apt-get, to fetch: ${*:2}"
    # shellcheck source=/dev/null
    release=$(. /etc/os-release && echo "$VERSION_CODENAME")
    # shellcheck disable=SC2016 # A field of apt's.
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release" |
        sed -n '\|/debian/$|p' | sed -n 1p)
    [[ $mirror ]] || die "apt's sources name no Debian mirror, to fetch: ${*:2}"

    state=$PWD/.apt
    mkdir -p "$state"/{lists,archives}/partial "$state/none"
    if [[ $arch == host ]]; then
        arch=$(dpkg --print-architecture)
        cp /var/lib/dpkg/status "$state/status"
    else
        release=bookworm
        touch "$state/status"
    fi
    keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    suites=("$release" "$release-backports")
    [[ -z ${suite-} ]] || suites=("$suite")
    for each in "${suites[@]}"; do
        echo "deb [signed-by=$keyring] $mirror $each main"
    done >"$state/sources.list"

    apt=(apt-get -qq --no-install-recommends -o Debug::NoLocking=true -o Acquire::Retries=3
        -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User="$(id -un)"
        -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
        -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none")
    "${apt[@]}" update --error-on=any
    [[ $1 != install ]] || apt+=(--download-only --reinstall --target-release "${suites[-1]}")
    (cd "$state/archives" && "${apt[@]}" "$@")
    for deb in "$state"/archives/*.deb; do
        dpkg-deb --extract "$deb" .
    done
    rm -rf "$state"
)
