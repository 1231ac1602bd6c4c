#!/usr/bin/env bash
# Fails if folders include each other, if an include goes against the layers' order, or if an
# outside system's headers are seen in more than their one place.
set -euo pipefail
cd "${1:-$(dirname "${BASH_SOURCE[0]}")/../..}"
status=0

complain() {
  if [[ $2 ]]; then
    printf '%s\n%s\n' "error: $1" "$2" >&2
    status=1
  fi
}

# allow FOLDER PATTERN: the project's headers that files under the folder may include.
allow() {
  complain "$1/ may include only $2" \
    "$(grep -rnE --include='*.[ch]' --include='*.cpp' '^\s*#\s*include\s*"' "$1" | grep -vE "include\s*\"($2)" || true)"
}

# confine PATTERN: all files that include such a system header stand in one folder.
confine() {
  local files
  files=$(grep -rlE --include='*.[ch]' "^\s*#\s*include\s*<($1)" compiler codegen ir runtime || true)
  if (($(xargs -r dirname <<<"$files" | sort -u | wc -l) > 1)); then
    complain "only one folder may include <$1>" "$files"
  fi
}

# One line for each include between two folders: the including one, then the included one.
folder_edges() {
  grep -rHoP --include='*.[ch]' '^\s*#\s*include\s*"\K[^"]+/' compiler codegen ir runtime |
    sed -E 's|/[^/:]+:| |; s|/$||' | sort -u
}

complain "these folders include each other" "$(folder_edges | tsort 2>&1 >/dev/null || true)"
allow ir 'ir/|runtime/(program|numbers|support/arithmetic)\.h'
allow codegen 'codegen/|ir/|runtime/((program|numbers|formats/array)\.h|support/)'
allow compiler 'compiler/|codegen/|ir/|runtime/((program|numbers)\.h|support/|formats/|data/)'
allow runtime 'runtime/'
allow runtime/formats 'runtime/((program|numbers)\.h|support/|formats/)'
allow runtime/support 'runtime/((program|numbers)\.h|support/)'
confine 'llvm-c/'
confine 'nvrtc\.h'
confine 'cuda\.h'
confine 'mpi\.h'
exit $status
