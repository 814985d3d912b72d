# shellcheck shell=bash
# Builds the Soft-RoCE guest. Debian's packages are unpacked into the cache and never installed, so
# this needs no root and cannot clash with a QEMU or a kernel that the machine has.

# shellcheck source=scripts/setup.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/setup.sh"

packages=(
    busybox iproute2 ibverbs-providers ibverbs-utils libibverbs1 libibverbs-dev perftest rdmacm-utils
    qemu-system-common qemu-system-data qemu-system-x86 seabios
)
# rdma_rxe uses crc32_generic without declaring it.
modules=(virtio_pci virtio_net crc32_generic rdma_rxe rdma_ucm vxlan)
# What only `counterpart` needs, and loads.
packages+=(nftables)
spare_modules=(veth geneve 8021q crc32c_generic nf_tables nft_nat nft_chain_nat)
# What only the test of a disk in a region needs, and loads.
packages+=(nbd-client)
disk_modules=(nbd ext4)
triplet=x86_64-linux-gnu
sources=$root/tests/softroce/guest

digest() { sha256sum | cut -c -16; }

cache=$tools/softroce/$(echo "${packages[*]} ${modules[*]} ${spare_modules[*]} ${disk_modules[*]}" | digest)
unpacked=$cache/unpacked
libraries=$unpacked/usr/lib/$triplet:$unpacked/lib/$triplet
initramfs=$cache/initramfs-$(cat -- "${BASH_SOURCE[0]}" "$sources"/* | digest)

unpacked_program() { PATH=$unpacked/usr/bin:$unpacked/bin:$unpacked/usr/sbin:$unpacked/sbin type -P -- "$1"; }
run_unpacked() { LD_LIBRARY_PATH=$libraries "$(unpacked_program "$1")" "${@:2}"; }

# QEMU also uses the machine's libraries, so it may stop working when they change.
has_packages() { run_unpacked qemu-system-x86_64 --version >/dev/null 2>&1; }

# Usage: keep_module NAME LIST. Lists it after those that it depends on. One that has no file is built in.
keep_module() {
    local file dependency kept=$scratch/unpacked/modules
    file=$(find "$scratch/kernel" -name "${1//[-_]/[-_]}.ko*" -print -quit)
    [[ -n $file && ! -e $kept/$1.ko ]] || return 0
    if [[ $file == *.xz ]]; then xzcat -- "$file"; else cat -- "$file"; fi >"$kept/$1.ko"
    for dependency in $(tr '\0' '\n' <"$kept/$1.ko" | sed -n 's/^depends=//p' | tr , ' '); do
        keep_module "$dependency" "$2"
    done
    echo "$1" >>"$kept/$2"
}

# Fills $unpacked with the kernel, the packages, and whatever they need that the machine lacks.
unpack_packages() {
    if ! has apt-get || [[ $(dpkg --print-architecture) != amd64 ]]; then
        die "the guest is built from Debian's packages, and needs Debian 12 or later on x86-64"
    fi
    mkdir -p -- "$scratch"/{lists/partial,debs,unpacked/modules}
    local apt=(-o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch")
    apt+=(-o "APT::Sandbox::User=$(id -un)")
    apt-get "${apt[@]}" -qq update || say "apt-get update failed; trying the lists at hand"

    local kernel plan wanted package module
    # The cloud kernels lack Soft-RoCE.
    kernel=$(apt-cache "${apt[@]}" depends linux-image-amd64 | grep -om1 'linux-image-[0-9].*') ||
        die "apt does not offer Debian's linux-image-amd64"
    plan=$(apt-get "${apt[@]}" --simulate --reinstall --no-install-recommends install "${packages[@]}") ||
        die "apt cannot provide: ${packages[*]}"
    mapfile -t wanted < <(awk '$1 == "Inst" { print $2 }' <<<"$plan")
    wanted+=("${packages[@]}" "$kernel")

    say "downloading into $cache, without installing: $kernel ${packages[*]} and their libraries"
    (cd -- "$scratch/debs" && apt-get "${apt[@]}" -qq download "${wanted[@]}") ||
        die "apt-get could not download the guest's packages"
    for package in "$scratch"/debs/*.deb; do
        case ${package##*/} in
            linux-image-*) dpkg-deb --extract "$package" "$scratch/kernel" ;;
            *) dpkg-deb --extract "$package" "$scratch/unpacked" ;;
        esac
    done
    mv -- "$scratch"/kernel/boot/vmlinuz-* "$scratch/unpacked/vmlinuz"
    for module in "${modules[@]}"; do keep_module "$module" order; done
    for module in "${spare_modules[@]}"; do keep_module "$module" spare; done
    for module in "${disk_modules[@]}"; do keep_module "$module" disk; done
    rm -rf -- "$unpacked" "$cache"/initramfs-*
    mv -- "$scratch/unpacked" "$unpacked"
    has_packages || die "the QEMU in $unpacked does not run"
}

# Usage: add_binary FILE FOLDER. Adds the libraries that it links to as well, which may also be
# beside it or on LD_LIBRARY_PATH.
add_binary() {
    local links library
    cp -- "$1" "$image/$2/"
    links=$(LD_LIBRARY_PATH=$libraries:${1%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ldd -- "$1")
    library=$(awk '/=> not found/ { print $1; exit }' <<<"$links")
    [[ -z $library ]] || die "$1 needs $library; put that beside it, or on LD_LIBRARY_PATH"
    while read -r library; do
        cp -- "$library" "$image/lib/"
    done < <(sed -n 's/.* => \(.*\) (0x.*/\1/p' <<<"$links")
}

# Usage: add_c_program NAME ARGUMENT...
add_c_program() {
    LD_LIBRARY_PATH=$libraries gcc -std=gnu11 -O1 -Wall -Wextra -isystem "$unpacked/usr/include" \
        -L "$unpacked/usr/lib/$triplet" -o "$scratch/$1" "${@:2}"
    add_binary "$scratch/$1" bin
}

archive() { (cd -- "$image" && find . | run_unpacked busybox cpio -o -H newc -R 0:0); }

build_initramfs() {
    say "building the guest's file system"
    local image=$scratch/image name
    mkdir -p -- "$image"/{bin,dev,etc/libibverbs.d,lib,lib64,proc,sbin,sys,tmp}
    cp -r -- "$unpacked/modules" "$image/"
    for name in busybox rdma ibv_devinfo ibv_{rc,ud}_pingpong ib_{write,read,send,atomic}_bw ib_{read,atomic}_lat rping; do
        add_binary "$(unpacked_program "$name")" bin
    done
    # BusyBox's own `ip` cannot make a VXLAN device.
    add_binary "$(unpacked_program ip)" sbin
    add_binary "$(unpacked_program nft)" sbin
    add_binary "$(unpacked_program nbd-client)" sbin
    install -- "$sources"/{network,counterpart} "$image/bin/"
    add_c_program frames "$sources/frames.c"
    add_c_program handshake "$sources/handshake.c"
    add_c_program verbs "$sources"/{verbs,checks,connection}.c -libverbs
    # libibverbs loads its provider at run time.
    add_binary "$unpacked/usr/lib/$triplet"/libibverbs/librxe-rdmav*.so lib
    cp -- "$unpacked/etc/libibverbs.d/rxe.driver" "$image/etc/libibverbs.d/"
    cp -- /lib64/ld-linux-x86-64.so.2 "$image/lib64/"
    install -- "$sources/init" "$image/init"
    archive >"$scratch/initramfs"
    mv -- "$scratch/initramfs" "$initramfs"
}

# Usage: extend_initramfs FOLDER... Makes $initramfs a nameless copy that has their files too.
extend_initramfs() {
    local scratch image source file descriptor
    for source in "$@"; do [[ -d $source ]] || die "$source is not a folder"; done
    scratch=$(mktemp -d)
    image=$scratch/image
    mkdir -p -- "$image"/{bin,lib}
    (
        shopt -s nullglob
        for source in "$@"; do
            for file in "$source"/*; do
                if ldd -- "$file" &>/dev/null; then add_binary "$file" bin; else cp -r -- "$file" "$image/bin/"; fi
            done
        done
    ) || { rm -rf -- "$scratch" && exit 1; }
    # The kernel unpacks one archive after another.
    { cat -- "$initramfs" && archive; } >"$scratch/initramfs"
    exec {descriptor}<"$scratch/initramfs"
    rm -rf -- "$scratch"
    initramfs=/dev/fd/$descriptor
}

# Makes $unpacked and $initramfs, unless they are cached.
need_guest() {
    has_packages && [[ -e $initramfs ]] && return
    need g++ xz-utils
    mkdir -p -- "$cache"
    (
        flock 9
        scratch=$cache/scratch
        trap 'rm -rf -- "$scratch"' EXIT
        rm -rf -- "$scratch"
        mkdir -- "$scratch"
        if ! has_packages; then unpack_packages; fi
        if [[ ! -e $initramfs ]]; then build_initramfs; fi
    ) 9>"$cache/lock" >&2 </dev/null
}
