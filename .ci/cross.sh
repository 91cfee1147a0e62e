# shellcheck shell=bash
# Runs Cargo for other targets, with no NDK or cross compiler. Source this file from the top folder.

. .ci/downloads.sh

# cross_cargo SUBCOMMAND TARGET ARGUMENT...: uses rustup's standard library for TARGET where there
# is one to be had, and otherwise builds it from source.
cross_cargo() (
    subcommand=$1 target=$2
    shift 2
    flags=() options=()
    if [[ $target == *-musl* ]]; then
        # Android 15 and later may run with 16 KiB pages.
        flags+=(-Clinker=rust-lld -Clink-self-contained=yes -Clink-arg=-zmax-page-size=16384)
        # Fixed addresses need no relocations, and equal functions are stored once.
        flags+=(-Crelocation-model=static -Clink-arg=--icf=all)
    fi
    if [[ $target == *64-*-musl ]]; then
        # A panic aborts, and frame pointers serve a profiler, so the tables would only add size.
        flags+=(-Cforce-unwind-tables=no -Cforce-frame-pointers=yes)
    fi
    if ! has_std "$target"; then
        export RUSTC_BOOTSTRAP=1
        options+=("-Zbuild-std=std,panic_abort")
        if [[ ! -d $(rustc --print sysroot)/lib/rustlib/src/rust/library ]]; then
            version=$(rustc --version | cut -d' ' -f2)
            source=$(cached rust-src fetch_rust_src "$version")
            export __CARGO_TESTS_ONLY_SRC_ROOT=$source/library
        fi
        if [[ $target == *-linux-* ]]; then
            SIMPLEPERF_CORE=$(cached core build_core "$target" "$(rustc --version)")
            export SIMPLEPERF_CORE
        fi
        if [[ $target == *-musl* ]]; then
            runtime=$(cached musl fetch_musl "$target")
            flags+=("-Lnative=$runtime")
        fi
    fi
    CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
        cargo "$subcommand" --locked --target "$target" "${options[@]}" "$@"
)

has_std() {
    [[ -d $(rustc --print target-libdir --target "$1") ]] || rustup target add "$1" &>/dev/null
}

fetch_rust_src() {
    command -v micromamba >/dev/null ||
        die "rustup cannot add the target; install Rust's rust-src component, or micromamba to fetch it"
    micromamba create --quiet --yes --no-deps --always-copy --prefix "$PWD/prefix" \
        --channel conda-forge "rust-src==$1"
    mv prefix/lib/rustlib/src/rust/library .
    rm -rf prefix
}

# For the library that `heap record` preloads, which build.rs compiles before Cargo has built `core`.
build_core() {
    cargo init --quiet --lib --vcs none --name empty
    echo '#![no_std]' >src/lib.rs
    CARGO_TARGET_DIR=target CARGO_PROFILE_DEV_DEBUG=false RUSTC_WORKSPACE_WRAPPER='' \
        CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false CARGO_PROFILE_DEV_OVERFLOW_CHECKS=false \
        RUSTFLAGS='-Cpanic=abort -Copt-level=1 -Cembed-bitcode=yes' \
        cargo build --quiet -Zbuild-std=core --target "$1"
    mv target/*/debug/deps/lib{core,compiler_builtins}-*.r{lib,meta} .
    rm -r target src Cargo.*
}

# What rustup's musl targets carry beside the standard library.
fetch_musl() {
    local -A debian_arch=([aarch64]=arm64 [armv7]=armhf [x86_64]=amd64)
    unpack_debs "${debian_arch[${1%%-*}]}" download musl-dev libunwind-14-dev libgcc-12-dev
    cp usr/lib/*-linux-musl*/*.[ao] usr/lib/llvm-14/lib/libunwind.a usr/lib/gcc/*/12/crt{begin,end}*.o .
    rm -rf usr
}

# share_target_dir NAME: builds in the cache from here on, so that all checkouts reuse one build of
# the standard library and the dependencies. Holds the folder's lock until the script ends.
share_target_dir() {
    export CARGO_TARGET_DIR=$cache/$1
    mkdir -p "$CARGO_TARGET_DIR" target/cross
    exec 8>"$CARGO_TARGET_DIR.lock"
    flock --nonblock 8 || { echo "Waiting for another build in $CARGO_TARGET_DIR" >&2 && flock 8; }
    # Cargo would take another checkout's build of this package for ours. It keeps builds apart by
    # the path of their wrapper, so each checkout gets a wrapper of its own that does nothing.
    export RUSTC_WORKSPACE_WRAPPER=$PWD/target/cross/env
    [[ -e $RUSTC_WORKSPACE_WRAPPER ]] || ln -s /usr/bin/env "$RUSTC_WORKSPACE_WRAPPER"
}
