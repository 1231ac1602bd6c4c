#!/usr/bin/env bash
# Packs all that needs a real GPU into build/gpu-check.tar.xz, for a machine without LLVM or a
# compiler: scripts/gpu-check.sh [sm_90[,sm_80...]]. Unpack it there and run gpu-check/check.sh.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

gpus=${1:-sm_90}
archive=$root/build/gpu-check.tar.xz
most_bytes=25000000
cases=$root/../shared/conformance

compile() {
  "$root/build/tfcc" "$1" --gpu "$gpus" -o "$2"
}

"$root/scripts/setup.sh" build nvrtc test
configure build -DTFCC_TESTS=ON
build build test_gpu
build build test_packed
rm -f "$archive"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
pack=$folder/gpu-check
mkdir -p "$pack"/{backend,lib,models,bench}
cp "$root/scripts/checks/on_gpu.sh" "$pack/check.sh"

say "The back end's tests"
TFCC_NVRTC=${TFCC_NVRTC:-$deps/nvrtc} GPU_CHECK_FOLDER=$pack/backend GPU_CHECK_GPUS=$gpus \
  "$root/build/tests/test_gpu" --filter 'backend/*'
strip -o "$pack/test_backend" "$root/build/tests/test_packed"
ldd "$pack/test_backend" | awk '$3 ~ /^\// && $1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ { print $3 }' |
  xargs cp -t "$pack/lib"

GPU_CHECK_FOLDER=$pack/backend LD_LIBRARY_PATH=$root/build/stand-in \
  "$pack/test_backend" --filter backend/long_sums # the packed form itself, on the stand-in

say "The models"
for name in mnist mnist512 cifar10 conv unet resnet20 forecaster gpt; do # as PyTorch computes them
  sed 's/augment = true/augment = false/; /strides/s/"same"/"half"/' "$root/models/$name.model" \
    >"$folder/$name.model"
  compile "$folder/$name.model" "$pack/models/$name"
done
(cd "$root/bench" && cp --parents ./*.py peers/*.py "$pack/bench")

if [[ -d $cases ]]; then
  say "The conformance cases"
  cp -r --no-preserve=mode "$cases" "$pack/conformance"
  find "$pack/conformance" -name 'saved.*' -delete
  find "$pack/conformance" -name case.model | while read -r model; do compile "$model" "$model.compiled"; done
  # The cases' runner calls a compiler, and this one hands out what is compiled already.
  # shellcheck disable=SC2016
  printf '#!/bin/sh\ncp "$1.compiled" "$3"\n' >"$pack/conformance/tfcc"
  chmod +x "$pack/conformance/tfcc"
fi

# A large dictionary finds the runtime that all the programs repeat.
tar -C "$folder" -c gpu-check | xz --lzma2=preset=6,dict=64MiB >"$folder/archive"
bytes=$(wc -c <"$folder/archive")
((bytes < most_bytes)) || fail "the archive has $bytes bytes, more than $most_bytes; name fewer GPUs"
mv "$folder/archive" "$archive"
say "Packed $((bytes / 1000)) kB into $archive"
