#!/usr/bin/env bash
# `build.sh ARCH` builds a tfcc that needs only glibc 2.17, and installs it in build-ARCH/tree.
set -euo pipefail
# shellcheck source=scripts/release/toolchain.sh
source "$(dirname "${BASH_SOURCE[0]}")/toolchain.sh"

fetch_toolchain "$1"
PATH=$toolchain/tools/bin:$PATH
# A module or a conda environment may have set these for another compiler.
unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH \
  LD_RUN_PATH CMAKE_PREFIX_PATH
tree=$root/build-$1/tree

say "Building tfcc for $1"
configure "build-$1" -DTFCC_TESTS=OFF \
  --toolchain "$root/scripts/release/toolchain.cmake" "-DTOOLCHAIN=$toolchain" "-DARCH=$1"
build "build-$1" tfcc
rm -rf "$tree"
cmake --install "$root/build-$1" --strip --prefix "$tree" >/dev/null
copy_licences "$1" "$tree/share/doc/tfcc/licenses"
