# shellcheck shell=bash
# Getting packages into a folder, as any user: from conda-forge, apt and pip.
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

conda_client() {
  command -v micromamba mamba conda | head -n 1 || true
}

# conda_install FOLDER PACKAGE... The packages stay in $deps/downloads, for the caller to remove.
conda_install() {
  local action=create
  [[ -d $1/conda-meta ]] && action=install
  CONDA_PKGS_DIRS=$deps/downloads "$(conda_client)" "$action" -q -y -p "$1" --override-channels \
    -c conda-forge "${@:2}"
}

# apt downloads and checks packages as any user, given lists and a cache of its own.
apt=$deps/apt
own_apt=(-o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o Debug::NoLocking=1
  -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3)

open_own_apt() {
  mkdir -p "$apt/lists/partial" "$apt/cache/archives/partial"
  apt-get "${own_apt[@]}" "$@" -qq update &>/dev/null || true
}

# unpack_downloads FOLDER. The C library is left out: it has to be the compiler's own.
unpack_downloads() {
  local file target
  mkdir -p "$1/usr/lib" && ln -sfn usr/lib "$1/lib"
  for file in "$apt"/cache/archives/*.deb; do
    [[ ${file##*/} =~ ^(\*|libc6|libc-|linux-libc-|libcrypt-dev) ]] ||
      dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$1"
  done
  rm -rf "$apt"
  # A link to a library may lead into another package, or into one that the system has.
  find "$1/usr/lib" -xtype l -name '*.so' | while read -r file; do
    target=$(realpath -m "$file")
    target=${target#"$(realpath "$1")"}
    if [[ -e $1$target ]]; then ln -sfr "$1$target" "$file"; else ln -sf "$target" "$file"; fi
  done
}

# unpack_for ARCHITECTURE FOLDER PACKAGE...: just these, without what they depend on. Even root only
# unpacks them, to leave the system alone.
unpack_for() {
  local -a options=(-o "APT::Architecture=$1" -o "APT::Architectures=$1" -o Dir::State::status=/dev/null)
  say "Unpacking ${*:3} for $1 into $2"
  open_own_apt "${options[@]}"
  (cd "$apt/cache/archives" && apt-get "${own_apt[@]}" "${options[@]}" -qq download "${@:3}")
  unpack_downloads "$2"
}

# A fresh machine has no pip, but an environment brings its own.
run_pip() {
  if python3 -m pip --version &>/dev/null; then
    python3 -m pip "$@"
  else
    "$root/scripts/setup.sh" python && python3 -m venv "$deps/downloads" && "$deps/downloads/bin/pip" "$@"
  fi
}
