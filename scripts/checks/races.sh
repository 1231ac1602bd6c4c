#!/usr/bin/env bash
# Compiles and trains programs with a tfcc that is built with ThreadSanitizer: the compiler's threads,
# the thread pool, its barriers, crews and tickets, and the thread that saves. Criterion cannot start
# under it.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

tfcc=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# ThreadSanitizer cannot map its shadow under the wide address randomisation of new kernels.
compile() {
  TSAN_OPTIONS+=" ignore_noninstrumented_modules=1" setarch -R "$tfcc" \
    "$root/models/$1.model" --cpu native --gpu none
  ldd "$1" | grep libtsan >/dev/null || fail "$1 was built without ThreadSanitizer"
}

export TSAN_OPTIONS=halt_on_error=1 TFCC_OPENBLAS=./none
compile mnist
compile cifar10
compile forecaster
for threads in 2 7 32 128; do
  TFCC_EXACT_THREADS=1 setarch -R ./mnist bench --threads $threads --runs $((400 / threads)) | tail -n 1
  TFCC_EXACT_THREADS=1 setarch -R ./cifar10 bench --threads $threads --runs 2 --batch-size 33 | tail -n 1
  TFCC_EXACT_THREADS=1 setarch -R ./forecaster bench --threads $threads --runs 2 | tail -n 1
done
TFCC_DATA=$unpacked/share/datasets setarch -R ./mnist --data fashion_mnist --threads 4 --epochs 2 \
  --batch-size 100 --checkpoint-every 0.2
