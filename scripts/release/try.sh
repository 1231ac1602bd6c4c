#!/usr/bin/env bash
# `try.sh ARCH` runs build-ARCH's tfcc, and the program and the libraries that it makes, with the
# loader and the C library of glibc 2.17. tfcc gets no PATH, and so no tool of this machine.
set -euo pipefail
# shellcheck source=scripts/release/toolchain.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchain.sh"

arch=$1
tree=$root/build-$arch/tree
models=$tree/share/tfcc/models
gcc=$toolchain/$arch/gcc/bin/$arch-conda-linux-gnu-gcc
glibc=$("$gcc" -print-sysroot)/lib64
emulator=()
[[ $arch == "$(uname -m)" ]] || emulator=("$(command -v "qemu-$arch")")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

on_old_glibc() {
  env -i HOME="$work" PATH=/none TFCC_NVRTC=none "${emulator[@]}" "$glibc"/ld-linux* \
    --inhibit-cache --library-path "$glibc:$work" "$@"
}

# Half the density times the square of the speed, for the case that the example predicts.
is_the_drag() {
  awk '{ print } END { exit !($1 > 0.15 && $1 < 0.17) }' || fail "$1 did not learn the drag of 0.16"
}

say "Trying it on glibc 2.17"
# The loader would fall back on this machine's libraries for any that glibc lacks.
needs=$("${gcc%gcc}objdump" -p "$tree/bin/tfcc" | awk '$1 ~ /^(NEEDED|RPATH|RUNPATH)$/ { print $2 }')
for name in $needs; do [[ -f $glibc/$name ]] || fail "tfcc needs $name"; done

on_old_glibc "$tree/bin/tfcc" "$models/embedding/drag.model" -o drag
awk 'BEGIN { print "speed,density,force"
             for (s = 0; s < 8; s++) for (d = 0; d < 8; d++) print s / 7 "," d / 7 "," d * s * s / 686 }' >flow.csv
printf 'speed,density\n0.8,0.5\n' >case.csv
on_old_glibc ./drag --data flow.csv --epochs 500 --threads 2 >/dev/null
on_old_glibc ./drag predict --data case.csv | tail -n 1 | is_the_drag "the program"
ln -s gone case2.csv
! on_old_glibc ./drag predict --data 'case*.csv' &>/dev/null || fail "a file that is gone was not missed"

on_old_glibc "$tree/bin/tfcc" "$models/embedding/drag.model" --library
on_old_glibc "$tree/bin/tfcc" "$models/embedding/drag.model" --host -o host.so
for library in libdrag.a libdrag.so; do
  # Without this compiler's libgcc, which is newer than an old system's.
  "$gcc" -I. "$models/embedding/example.c" "$library" -nodefaultlibs -lpthread -ldl -lm -lc \
    -Wl,--no-as-needed host.so -o example
  on_old_glibc ./example | is_the_drag "$library"
done
