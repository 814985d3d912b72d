# shellcheck shell=bash
# Finds or installs the tools that the other scripts need. Source it; it prints only to stderr.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck disable=SC2034 # The scripts that source this file use it.
manifest=$root/Cargo.toml
tools=${XDG_CACHE_HOME:-${HOME:-$root/target}/.cache}/dpu-direct
yosys_version=0.69
verilator_next_version=5.052
slang_version=12.2.0

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$@"; exit 1; }
has() { command -v -- "$1" >/dev/null; }
at_least() { printf '%s\n' "$2" "$1" | sort -C -V; }

# The second word of a program's version line, or 0 if it does not run.
version_of() { "$@" 2>/dev/null </dev/null | awk 'NR == 1 { v = $2 } END { print v ? v : 0 }' || true; }

has_libclang() {
    [[ -n ${LIBCLANG_PATH:-} ]] && return
    local pattern
    for pattern in /usr/lib/llvm*/lib/libclang.so /usr/{,local/}lib{,64}/libclang.so; do
        [[ -e $pattern ]] && return
    done
    return 1
}

has_header() { echo "#include <$1>" | ${CXX:-c++} -E -x c++ - >/dev/null 2>&1; }

# Whether what a Debian package provides is here, however it was installed.
provided() {
    case $1 in
        g++) ${CXX:-c++} --version >/dev/null 2>&1 ;;
        iproute2) has ip ;;
        libclang-dev) has_libclang ;;
        libibverbs-dev) has_header infiniband/verbs.h ;;
        liblz4-dev) has_header lz4.h ;;
        libmemcached-tools) has memccapable ;;
        nutcracker) [[ -x /usr/sbin/nutcracker ]] ;;
        python3-numpy) /usr/bin/python3 -c 'import numpy' 2>/dev/null ;;
        python3-pip) /usr/bin/python3 -c 'import pip' 2>/dev/null ;;
        python3-pymemcache) /usr/bin/python3 -c 'import pymemcache' 2>/dev/null ;;
        python3-scapy) /usr/bin/python3 -c 'import scapy' 2>/dev/null ;;
        python3-venv) python3 -c 'import ensurepip' 2>/dev/null ;;
        tcl) has tclsh ;;
        verilator) has "${VERILATOR:-verilator}" ;;
        xz-utils) has xzcat ;;
        zlib1g-dev) has_header zlib.h ;;
        *) has "$1" ;;
    esac
}

# Installs those of the given Debian packages that are missing.
need() {
    local package missing=() as_root=()
    for package in "$@"; do
        provided "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ! has apt-get || ! has dpkg; then
        die "install your system's equivalents of these Debian packages: ${missing[*]}"
    fi
    if ((EUID != 0)); then
        has sudo || die "as root, run: apt-get update && apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "installing with apt-get: ${missing[*]}"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    # One unreachable source fails the update, though the others may have all that is needed.
    "${apt[@]}" update >&2 </dev/null || say "apt-get update failed; trying the lists at hand"
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 </dev/null ||
        die "apt-get could not install: ${missing[*]}"
}

# Makes $tools/NAME/bin/NAME the given version from conda-forge, or fails if that cannot be done.
from_conda_forge() {
    local name=$1 version=$2 prefix=$tools/$1 client
    [[ -e $prefix/installed-$version ]] && return
    for client in micromamba mamba conda; do
        has "$client" || continue
        say "installing $name $version from conda-forge into $prefix"
        mkdir -p -- "$tools" || return
        (
            if has flock; then flock 9; fi
            [[ -e $prefix/installed-$version ]] && exit
            rm -rf -- "$prefix"
            "$client" create --yes --quiet --prefix "$prefix" --override-channels \
                --channel conda-forge "$name=$version" >&2 </dev/null &&
                touch -- "$prefix/installed-$version"
        ) 9>"$tools/$name.lock" && return
        say "$client could not install $name $version"
    done
    return 1
}

need_cargo() {
    has cargo || PATH=$PATH:${CARGO_HOME:-${HOME:-}/.cargo}/bin
    has cargo || die "cargo is not on the path; install Rust, for example with rustup"
    local oldest version
    oldest=$(awk -F '"' '/^rust-version = / { print $2 }' "$manifest")
    version=$(version_of cargo --version)
    [[ $version != 0 ]] || die "cargo does not run; with rustup, try: rustup default stable"
    at_least "$version" "$oldest" ||
        die "Rust $oldest or newer is needed, and this is $version; with rustup, run: rustup update"
}

# What building and simulating need. The two libraries are for FST waveforms.
need_build_tools() {
    need_cargo
    if [[ -n ${VERILATOR:-} ]] && ! has "$VERILATOR"; then
        die "VERILATOR is set to '$VERILATOR', which is not a program"
    fi
    need g++ libclang-dev verilator zlib1g-dev liblz4-dev "$@"
    local version
    version=$(version_of "${VERILATOR:-verilator}" --version)
    at_least "$version" 5 && return
    # Debian 11 and Ubuntu 22.04 have Verilator 4.
    if [[ -n ${VERILATOR:-} ]] || ! from_conda_forge verilator "$verilator_next_version"; then
        die "Verilator 5 is needed, and this is $version; set VERILATOR to a newer one"
    fi
    export VERILATOR=$tools/verilator/bin/verilator
}

# Early releases of Verilator 5 refuse some valid cores.
prefer_recent_verilator() {
    [[ -n ${VERILATOR:-} ]] && return
    at_least "$(version_of verilator --version)" "$verilator_next_version" && return
    if from_conda_forge verilator "$verilator_next_version"; then
        export VERILATOR=$tools/verilator/bin/verilator
    fi
}

need_yosys() {
    [[ -n ${YOSYS:-} ]] && return
    at_least "$(version_of yosys -V)" "$yosys_version" && return
    if from_conda_forge yosys "$yosys_version"; then
        export YOSYS=$tools/yosys/bin/yosys
        return
    fi
    need yosys
    at_least "$(version_of yosys -V)" "$yosys_version" && return
    say "warning: Yosys $(version_of yosys -V) is far slower than $yosys_version, and its figures" \
        "differ; with micromamba, mamba or conda on the path, this script installs $yosys_version"
}

# slang comes as a Python package, which the tests then find through PYTHONPATH.
need_slang() {
    /usr/bin/python3 -c 'import pyslang' 2>/dev/null && return
    local prefix=$tools/pyslang
    if [[ ! -e $prefix/installed-$slang_version ]]; then
        need python3-pip
        say "installing pyslang $slang_version from PyPI into $prefix"
        mkdir -p -- "$tools"
        (
            if has flock; then flock 9; fi
            [[ -e $prefix/installed-$slang_version ]] && exit
            rm -rf -- "$prefix"
            /usr/bin/python3 -m pip install --quiet --only-binary :all: --target "$prefix" \
                "pyslang==$slang_version" >&2 </dev/null && touch -- "$prefix/installed-$slang_version"
        ) 9>"$tools/pyslang.lock" || die "pip could not install pyslang $slang_version"
    fi
    export PYTHONPATH=$prefix${PYTHONPATH:+:$PYTHONPATH}
}

# A second, recent Verilator, which the tests use too if there is one.
want_verilator_next() {
    [[ -n ${VERILATOR_NEXT:-} ]] && return
    if from_conda_forge verilator "$verilator_next_version"; then
        export VERILATOR_NEXT=$tools/verilator/bin/verilator
    else
        say "not testing with Verilator $verilator_next_version, which comes from conda-forge"
    fi
}

# Usage: need_python tests|torch. Sets $python to a virtual environment that has those requirements.
need_python() {
    local requirements=$root/host-driver/python/requirements-$1.txt
    python=$tools/python-$1
    cmp -s -- "$requirements" "$python/installed" && return
    need python3-venv
    say "installing from PyPI into $python: $(xargs <"$requirements")"
    mkdir -p -- "$tools"
    (
        if has flock; then flock 9; fi
        cmp -s -- "$requirements" "$python/installed" && exit
        python3 -m venv --clear "$python" &&
            "$python/bin/pip" install --quiet --no-compile --disable-pip-version-check \
                --only-binary :all: --requirement "$requirements" >&2 </dev/null &&
            cp -- "$requirements" "$python/installed"
    ) 9>"$python.lock" || die "cannot install $requirements, which needs Python 3.11 or later"
}
