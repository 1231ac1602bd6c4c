#!/usr/bin/env bash
# Builds tfcc, installs the peers (about 2 GB, into .deps/) and measures all of them in turns.
# `--python PATH` first uses a Python that has the peers already; `--help` lists the rest.
# `data` times the reading of data instead, `procedures` a PINN and a GAN, and `study` a sweep.
# `package` times the Python package. Each has its own --help.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"

"$root/scripts/setup.sh" build bench
configure build
build build tfcc
if [[ ${1:-} == --python ]]; then
  python=$2
  shift 2
else
  python=$(python_with peers "$root/bench/requirements.txt")
fi
[[ ${1:-} != @(data|procedures|study|package) ]] || exec "$python" "$root/bench/$1.py" "${@:2}"
exec "$python" "$root/bench/main.py" "$@"
