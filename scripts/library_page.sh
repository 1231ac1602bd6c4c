#!/bin/sh
# Prints docs/library.md from the comments and signatures in compiler/library.
set -eu
cd "$(dirname "$0")/../compiler/library"

# In the order of the page. A file that is not named here comes last.
files=$({
  printf '%s.model\n' layers/core activations layers/convolution layers/pooling layers/reshaping \
    layers/normalization layers/noise layers/recurrent layers/attention layers/images \
    layers/science losses metrics optimizers quasi_newton training initializers primitives \
    arithmetic reductions arrangement
  find . -name '*.model' | sed 's|^\./||' | LC_ALL=C sort
} | awk '!seen[$0]++')

cat <<'TEXT'
# The library

Everything here is a `def` or a `const` in `compiler/library`, written in
[the language](language.md), and `scripts/library_page.sh` makes this page from their comments. Every
call also takes `name`, `trainable` and `training`. The building blocks are what the rest is made of.

TEXT
for file in $files; do
  title=$(sed -n '1s/^# //p' "$file")
  printf -- '- [%s](#%s)\n' "$title" "$(echo "$title" | tr -d , | tr 'A-Z ' 'a-z-')"
done

# A comment covers the declarations up to the next one. Building blocks are listed only by name.
# shellcheck disable=SC2086 # the names hold no spaces
awk '
  function flush() {
    if (names == "" && comment != "") printf "\n%s", comment
    else if (is_brief && names != "") printf "- %s: %s", names, comment
    else if (names != "") printf "\n```model\n%s```\n\n%s", signatures, comment
    comment = names = signatures = ""
  }
  FNR == 1 { flush(); is_brief = 0; printf "\n#%s\n", $0; next }
  /^## / { flush(); is_brief = /Building blocks/; printf "\n#%s\n%s", $0, is_brief ? "\n" : ""; next }
  /^#/ { if (names != "") flush(); if (NF > 1) comment = comment substr($0, 3) "\n"; next }
  /^$/ { flush(); next }
  /^(def|const) / {
    if (comment == "") { print FILENAME ":" FNR ": no comment above this" > "/dev/stderr"; exit 1 }
    name = $2; sub(/\(.*/, "", name)
    names = names (names == "" ? "`" : ", `") name "`"
    if (/^const/) { signatures = signatures name "\n"; next }
    in_signature = 1
  }
  in_signature {
    line = substr($0, 5)
    if (sub(/\) \{.*/, ")", line) || line ~ /\)$/) in_signature = 0
    signatures = signatures line "\n"
  }
  END { flush() }
' $files
