#!/usr/bin/env bash
# The check.sh of the archive that scripts/gpu-check.sh packs: check.sh [first | second | STAGE]...
# Without arguments it runs all stages. docs/gpus.md describes them, and the variables read here.
set -uo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
logs=$(realpath -m "${GPU_CHECK_LOGS:-$here/logs}")
python=${PYTHON:-python3}
read -ra models <<<"${GPU_CHECK_MODELS:-mnist cifar10 forecaster gpt mnist512 conv unet resnet20}"
export GPU_CHECK_FOLDER=$here/backend
ABSENT=77

# The limits, in seconds, add up to less than ten minutes in each half. So is that of `scaling`.
first=(backend conformance nccl resume ptx compare)
second=(timings memcheck races)
declare -A limit=([backend]=130 [conformance]=60 [nccl]=50 [resume]=30 [ptx]=80 [compare]=200
  [timings]=170 [memcheck]=220 [races]=160 [scaling]=580)

backend=(env "LD_LIBRARY_PATH=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
  "$here/test_backend" --jobs "$(nproc)")

absent() {
  echo "there is no $*"
  exit $ABSENT
}

# ---- Results ----

stage_backend() {
  "${backend[@]}"
}

stage_conformance() {
  [[ -d $here/conformance ]] || absent "folder of conformance cases"
  "$python" "$here/conformance/run" "$here/conformance/tfcc" --device gpu "$here/conformance"
}

# npy SHAPE: the header of an array of bytes.
npy() {
  printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '|u1', 'fortran_order': False, 'shape': ($1), }"
}

# Writes 100 rows for mnist, and sets `train` to the command that trains on them.
prepare_training() {
  { npy '100, 28, 28' && seq 100000 | head -c 78400; } >x.npy
  { npy '100,' && seq 0 999 | tr -d '\n' | head -c 100 | tr 0-9 '\000-\011'; } >y.npy
  train=("$here/models/mnist" --device gpu --data "x.npy,y.npy")
}

stage_nccl() {
  prepare_training
  "${train[@]}" --epochs 3 --out alone &&
    NCCL_DEBUG=VERSION TFCC_GPU_DEBUG=nccl "${train[@]}" --epochs 3 --gpus 1 --out joined &&
    cmp {alone,joined}/weights.safetensors
}

stage_resume() {
  local run epochs
  prepare_training
  "${train[@]}" --epochs 1000000 --out stopped >>epochs &
  run=$!
  while kill -0 $run && [[ ! -s epochs ]]; do sleep 0.05; done
  kill $run
  wait $run
  (($? == 75)) || { echo "SIGTERM did not end the run with status 75" && return 1; }
  epochs=$(($(wc -l <epochs) + 3))
  "${train[@]}" --epochs $epochs --out stopped &&
    "${train[@]}" --epochs $epochs --out whole >/dev/null &&
    cmp {stopped,whole}/weights.safetensors
}

compare() {
  local model precision status=0
  for model; do
    for precision in f32 tf32; do
      echo "-- $model, $precision"
      "$here/models/$model" compare --runs 3 --precision $precision || status=1
    done
  done
  return $status
}

stage_ptx() {
  TFCC_GPU_DEBUG=ptx compare "${models[@]:0:2}" 2>&1 | tee output && grep -q ', compute_' output
}

stage_compare() {
  compare "${models[@]}"
}

# ---- Speed, and NVIDIA's checkers ----

stage_timings() {
  "$python" -c 'import torch, safetensors' || absent "PyTorch with safetensors in $python"
  "$python" "$here/bench/gpu.py" "$here/models"
}

stage_scaling() {
  "$python" -c 'import torch, safetensors' || absent "PyTorch with safetensors in $python"
  "$python" "$here/bench/scaling.py" "$here/models" "$logs"
}

# sanitize LABEL TOOL COMMAND...: in the background, since the tools mostly keep one core busy.
sanitize() {
  local label="$1, $2" options=(--tool "$2" --target-processes all --error-exitcode 1)
  # Padding keeps an overrun out of the next allocation. NCCL makes calls that it expects to fail.
  [[ $2 != memcheck ]] || options+=(--padding 256 --report-api-errors no)
  shift 2
  {
    compute-sanitizer "${options[@]}" "$@" >"$label" 2>&1
    local status=$?
    echo "-- $label: status $status"$'\n'"$(grep -v '^{' "$label" | head -n 200)"
    ((status == 0)) || touch failed
  } &
}

sanitize_models() {
  local model precision
  command -v compute-sanitizer || absent "compute-sanitizer on the PATH"
  for model in "${models[@]:0:4}"; do
    for precision in f32 tf32; do
      sanitize "$model, $precision" "$1" "$here/models/$model" bench --device gpu --runs 1 \
        --batch-size 5 --precision $precision --json
    done
  done
}

stage_memcheck() {
  export TFCC_GPU_DEBUG=separate
  sanitize_models memcheck
  sanitize backend memcheck "${backend[@]}"
  wait
  [[ ! -e failed ]]
}

stage_races() {
  sanitize_models racecheck
  sanitize_models synccheck
  wait
  [[ ! -e failed ]]
}

# ---- Running them ----

# In a process and a folder of its own, so that the time limit ends all that the stage has started.
run_stage() {
  local stage=$1 log=$logs/$1.log start=$SECONDS folder verdict
  folder=$(mktemp -d) || exit
  timeout -k 3 $((${limit[$stage]} * ${GPU_CHECK_SLOWDOWN:-1})) \
    "$BASH" "$here/check.sh" --inside "$folder" "$stage" >"$log" 2>&1 &
  trap 'kill $!; rm -rf "$folder"; exit 130' INT TERM
  wait $!
  case $? in
    0) verdict=passed ;;
    "$ABSENT") verdict="NOT RUN" ;;
    124 | 137) verdict="TIMED OUT" result=1 ;;
    *) verdict=FAILED result=1 ;;
  esac
  rm -rf "$folder"
  printf '%-10s %-12s %4d s  %s\n' "$verdict" "$stage" $((SECONDS - start)) "$log"
  [[ $verdict == passed && $stage != timings && $stage != scaling ]] || tail -n 12 "$log" | cut -c -150 | sed 's/^/    /'
}

if [[ ${1:-} == --inside ]]; then
  cd "$2" && "stage_$3"
  exit
fi

stages=() result=0
(($#)) || set -- first second scaling
for word; do
  case $word in
    first) stages+=("${first[@]}") ;;
    second) stages+=("${second[@]}") ;;
    *) stages+=("$word") ;;
  esac
  [[ ${limit[${stages[-1]}]:-} ]] ||
    { echo "error: '$word' is not first, second or one of: ${first[*]} ${second[*]} scaling" >&2 && exit 2; }
done
mkdir -p "$logs" || exit
# PyTorch's wheels bring cuBLAS and NCCL, and programs look in the environment that this names.
VIRTUAL_ENV=${VIRTUAL_ENV:-$("$python" -c 'import sys; print(sys.prefix)' 2>/dev/null)}
export VIRTUAL_ENV
timeout -k 3 20 "$here/models/mnist" devices
for stage in "${stages[@]}"; do run_stage "$stage"; done
((result == 0))
