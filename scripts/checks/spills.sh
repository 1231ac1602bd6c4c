#!/usr/bin/env bash
# Compiles models for every default architecture with the real NVRTC 12, and fails if a kernel
# spills registers. Without arguments it takes all of models/, and the architectures before sm_80,
# which share their kernels' form, take those in turn.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

check() {
  local reports
  reports=$("$root/build/tfcc" "$1" --gpu "$2" --emit ptx | grep -E 'Compiling entry|spill stores') || return
  if grep -B 1 -E '[1-9][0-9]* bytes spill' <<<"$reports"; then return 1; fi
  echo "${1##*/}, $2: $(grep -c 'spill stores' <<<"$reports") kernels without spills"
}

older=(sm_50 sm_60 sm_70) each=3 turn=0
(($#)) || { each=1 && set -- "$root"/models/*.model; }
export -f check
export root
for model; do
  for gpu in "${older[@]:turn:each}" sm_80 sm_90; do printf '%s\0%s\0' "$model" "$gpu"; done
  turn=$(((turn + each) % 3))
done | xargs -0 -n 2 -P "$(nproc)" bash -c 'check "$@"' check
