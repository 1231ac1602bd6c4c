#!/usr/bin/env bash
# Installs what is missing of some groups of dependencies.txt: `scripts/setup.sh build test`.
# With root or sudo it uses apt. Otherwise, or with TFCC_NO_ROOT=1, everything goes into .deps/:
# conda-forge's packages where there are any, and Debian's, unpacked, for the rest.
# The group `nvrtc` always goes there.
set -euo pipefail
# shellcheck source=scripts/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

has_header() {
  local compiler
  compiler=$(command -v cc gcc clang | head -n 1) || true
  [[ $compiler ]] && echo "#include <$1>" |
    "$compiler" -E -I "$conda/include" -I "$unpacked/include" \
      -I "$unpacked/include/$(uname -m)-linux-gnu" -x c - &>/dev/null
}

has_file() {
  local prefix
  for prefix in /usr /usr/local "$conda" "$unpacked"; do
    compgen -G "$prefix/$1" >/dev/null && return
  done
  return 1
}

has_library() {
  has_file "lib*/$1" || has_file "lib/*-linux-gnu/$1"
}

# conda-forge has no static archives, so where there is no apt its shared library has to do.
has_archive() {
  has_library "lib$1.a" || { ! command -v apt-get >/dev/null && has_library "lib$1.so"; }
}

# lld must be of the same build, so where it alone is missing, both are installed.
has_llvm() {
  local tool version
  for tool in $(compgen -c llvm-config); do
    version=$("$tool" --version 2>/dev/null) || continue
    ((${version%%.*} >= $1)) && [[ -e $("$tool" --includedir)/llvm-c/Core.h ]] &&
      [[ -e $("$tool" --libdir)/liblldELF.a ]] && return
  done
  return 1
}

is_present() {
  local probe name
  for probe in ${1//|/ }; do
    name=${probe#*:}
    case $probe in
      tool:*) command -v "$name" >/dev/null && return ;;
      header:*) has_header "$name" && return ;;
      library:*) has_library "$name" && return ;;
      archive:*) has_archive "$name" && return ;;
      share:*) has_file "share/$name" && return ;;
      llvm:*) has_llvm "$name" && return ;;
      python:*) python3 -c "import ensurepip, $name" &>/dev/null && return ;;
      *) fail "dependencies.txt has an unknown probe, $probe" ;;
    esac
  done
  return 1
}

# Prints the given column (3 for Debian, 4 for conda-forge) of each line whose probe fails.
missing() {
  local -a line
  hash -r
  while read -r -a line; do
    if [[ " ${groups[*]} " == *" ${line[0]:-#} "* ]] && ! is_present "${line[1]}"; then
      echo "${line[$1 - 1]}"
    fi
  done <"$root/scripts/dependencies.txt" | tr , '\n' | grep -vx -- - || true
}

# The arguments are apt's options. Of each list of choices it prints the first that exists.
missing_debian_packages() {
  local choices name
  for choices in $(missing 3); do
    for name in ${choices//|/ }; do
      if apt-cache "$@" show "$name" 2>/dev/null | grep '^Version' >/dev/null; then
        echo "$name"
        break
      fi
    done
  done
}

install_with_apt() {
  local -a packages
  "$@" apt-get -qq update || true # a stale or broken source need not stop us
  mapfile -t packages < <(missing_debian_packages)
  ((${#packages[@]})) || return 0
  say "Installing ${packages[*]}"
  "$@" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=600 \
    -o Acquire::Retries=3 --no-install-recommends install "${packages[@]}" >/dev/null
}

install_with_conda() {
  local -a packages
  mapfile -t packages < <(missing 4 | sort -u)
  [[ $(conda_client) && ${#packages[@]} -gt 0 ]] || return 0
  say "Installing ${packages[*]} from conda-forge into $conda"
  conda_install "$conda" "${packages[@]}"
  rm -rf "$deps/downloads"
}

unpack_debian_packages() {
  local -a packages
  command -v apt-get >/dev/null && [[ $(missing 3) ]] || return 0
  open_own_apt
  mapfile -t packages < <(missing_debian_packages "${own_apt[@]}")
  if ((${#packages[@]})); then
    say "Unpacking ${packages[*]} into $deps/debian"
    apt-get "${own_apt[@]}" -qq -y --no-install-recommends --download-only --reinstall install \
      "${packages[@]}"
  fi
  unpack_downloads "$deps/debian"
}

# NVRTC 13 has dropped the P100 and the V100, so 12 goes where build/tfcc looks for it. Programs
# for the CPU need none, so a failure is only reported.
install_nvrtc() {
  local prefix=$deps/nvrtc
  [[ ${TFCC_NVRTC:-} ]] && return
  [[ -d $prefix && $(find "$prefix" -name libnvrtc.so.12) ]] && return
  say "Installing NVRTC 12 into $prefix"
  rm -rf "$prefix"
  if [[ $(conda_client) ]]; then
    conda_install "$prefix" --no-deps cuda-nvrtc=12.9 >/dev/null
  else
    run_pip -q install --target "$prefix/lib/python3/site-packages" 'nvidia-cuda-nvrtc-cu12==12.9.*'
  fi || say "That needs micromamba, conda or pip, and a network. Going on without it"
  rm -rf "$deps/downloads"
}

install_groups() {
  local lacking
  local -a groups=("$@") required=("${@/#tools/none}")
  [[ $(missing 2) ]] || return 0
  if command -v apt-get >/dev/null && [[ -z ${TFCC_NO_ROOT:-} ]]; then
    if ((EUID == 0)); then
      install_with_apt
    elif sudo -n true 2>/dev/null || { [[ -t 0 && " $(id -Gn) " =~ \ (sudo|wheel|admin)\  ]] && sudo -v; }; then
      install_with_apt sudo
    fi
  fi
  if [[ " $* " == *" tools "* ]]; then
    groups=(tools)
    lacking=$(missing 3 | xargs)
    [[ -z $lacking ]] || say "Only root can install these, so their tests will be skipped: $lacking"
    groups=("${required[@]}")
  fi
  install_with_conda
  hash -r
  is_present 'tool:cc|tool:gcc|tool:clang' ||
    fail "there is no C compiler: load its module, or put micromamba or conda on the PATH"
  unpack_debian_packages
  [[ -z $(missing 2) ]] || fail "could not install: $(missing 3 | xargs)
Load their modules, ask for those packages, or put micromamba or conda on the PATH, and try again."
}

(($#)) || set -- build
install_groups "$@"
if [[ " $* " == *" nvrtc "* ]]; then install_nvrtc; fi
if [[ " $* " == *" cross "* && ! -d $deps/aarch64/usr ]]; then
  unpack_for arm64 "$deps/aarch64" libdeflate-dev libjansson-dev libxxhash-dev
fi
