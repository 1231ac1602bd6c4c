# shellcheck shell=bash
# What a release is built with. It is fetched without root, into $TFCC_TOOLCHAIN or .deps/release:
#
#   tools       CMake, Ninja and protoc
#   libraries   LLVM and lld for x86-64, and the headers of the libraries that are opened when used
#   ARCH/gcc    GCC, with glibc 2.17 as its sysroot
#   ARCH/usr    Debian's static archives of what conda-forge has only as shared libraries
#   licenses    of all that ends up inside tfcc
# shellcheck source=scripts/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/../packages.sh"

toolchain=$(realpath -m "${TFCC_TOOLCHAIN:-$deps/release}")

# keep_licence PACKAGE: that of one that has just come from conda-forge.
keep_licence() {
  find "$deps/downloads" -type f -path "*/$1-[0-9]*/info/licenses/*" -print0 | sort -z |
    xargs -0 cat >"$toolchain/licenses/$1"
  [[ -s $toolchain/licenses/$1 ]] || fail "conda-forge's $1 came without its licence"
}

fetch_common() {
  local name
  say "Installing LLVM and the build tools into $toolchain"
  conda_install "$toolchain/tools" cmake ninja protobuf-c=1.5
  conda_install "$toolchain/libraries" --no-deps llvmdev=19.1.7 lld=19.1.7 xxhash onnx hdf5=1.14 \
    libnetcdf libjpeg-turbo libpng libtiff libcurl openssl
  # conda-forge builds libjpeg in its form 8, but pillow, Red Hat and Debian in its form 6.2.
  sed -i 's/\(define JPEG_LIB_VERSION\) .*/\1 62/' "$toolchain/libraries/include/jconfig.h"
  mkdir -p "$toolchain/licenses"
  for name in llvmdev lld xxhash onnx; do keep_licence "$name"; done
}

# fetch_target ARCH
fetch_target() {
  local folder=$toolchain/$1 tools=$toolchain/$1/gcc/bin/$1-conda-linux-gnu platform debian
  local -a packages=(libdeflate-dev libjansson-dev libprotobuf-c-dev zlib1g-dev libzstd-dev
    libdeflate0 libjansson4 libprotobuf-c1 zlib1g libzstd1) # the -dev ones may only link to a licence
  case $1 in
    x86_64) platform=linux-64 debian=amd64 ;;
    aarch64) platform=linux-aarch64 debian=arm64 packages+=(llvm-19-dev libpolly-19-dev liblld-19) ;;
    *) fail "a release is for x86_64 or aarch64, not for $1" ;;
  esac
  say "Installing GCC and glibc 2.17 for $1 into $folder"
  conda_install "$folder/gcc" "gxx_impl_$platform=14" "sysroot_$platform=2.17"
  rm -f "$folder"/gcc/lib/gcc/*/*/specs # which would put this folder into tfcc's RPATH
  "$tools-strip" --strip-debug "$folder"/gcc/lib/gcc/*/*/libgcc.a
  unpack_for "$debian" "$folder" "${packages[@]}"
  find "$folder/usr/lib" -name '*.so*' -delete
  # glibc 2.38 gave this function a new name, which a later Debian's archive uses.
  "$tools-objcopy" --redefine-sym __isoc23_strtoll=strtoll "$folder"/usr/lib/*/libjansson.a
}

# fetch_toolchain ARCH
fetch_toolchain() {
  [[ -e $toolchain/$1/complete ]] && return
  if [[ -z $(conda_client) ]] || ! command -v apt-get >/dev/null; then
    fail "building a release needs apt-get, though not root, and micromamba, mamba or conda.
Elsewhere, install a wheel that was built on such a machine."
  fi
  [[ -s $toolchain/licenses/onnx ]] || fetch_common
  fetch_target "$1"
  rm -rf "$deps/downloads"
  touch "$toolchain/$1/complete"
}

# copy_licences ARCH FOLDER
copy_licences() {
  local name gcc=$toolchain/$1/gcc documents=$toolchain/$1/usr/share/doc
  mkdir -p "$2"
  cp "$root/scripts/release/licenses.md" "$2/README.md"
  cp "$toolchain"/licenses/* "$2"
  for name in libdeflate0 libjansson4 libprotobuf-c1 zlib1g libzstd1; do
    cp "$documents/$name/copyright" "$2/${name%%[0-9]*}"
  done
  cat "$gcc"/*/sysroot/usr/share/doc/glibc-2.17/{COPYING.LIB,LICENSES} >"$2/glibc"
  cat "$gcc/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION" /usr/share/common-licenses/GPL-3 >"$2/gcc"
}
