#!/usr/bin/env bash
# Formatting and static checks of all C, shell and Python. Needs build/compile_commands.json.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"
cd "$root"

files() {
  git ls-files --cached --others --exclude-standard -- "$@"
}

say "clang-format"
files '*.c' '*.cpp' '*.h' | xargs clang-format-19 --dry-run -Werror
say "One-way includes"
scripts/checks/includes.sh
say "shellcheck"
files '*.sh' '*.bash' .ci/run | xargs shellcheck -x

say "ruff and mypy"
python=$(python_with lint scripts/checks/requirements.txt)
"$python" -m ruff check -q .
"$python" -m ruff format -q --check .
files '*.py' ':!tests/' | xargs -r "$python" -m mypy --no-error-summary

# Files that CMake does not build, such as examples, need headers that only their tests generate.
say "clang-tidy"
sed -n "s|^ *\"file\": \"$root/\(.*\)\",\?\$|\1|p" build/compile_commands.json | grep -v '^build' |
  sort -u | xargs -P "$(nproc)" -n 4 clang-tidy-19 -p build --quiet 2>&1 |
  sed '/ warnings\? generated\.$/d'
