#!/usr/bin/env bash
# Makes this machine's release from a clone, and does the main job as an ordinary user outside the
# checkout: from the wheel, the git URL, the tarball and the .deb, and in the clone itself.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

work=$(mktemp -d)
trap 'wait; rm -rf "$work"' EXIT
cd "$work"
clone=$work/sources/clone
mkdir -p sources/tmp
git -c safe.directory='*' clone -q "file://$root" "$clone"
cpack --config "$root/build/CPackConfig.cmake" -B packages >/dev/null
become=()
if ((EUID == 0)); then
  chown -R nobody "$work"
  become=("$(command -v setpriv)" --reuid nobody --regid nogroup --clear-groups)
fi

# With the system's tools and the network. pip builds below TMPDIR, and so shares the clone's ccache.
as_builder() {
  "${become[@]}" env HOME="$work" PATH=/usr/local/bin:/usr/bin:/bin TMPDIR="$work/sources/tmp" \
    TFCC_TOOLCHAIN="$work/toolchain" CCACHE_DIR="$work/ccache" CCACHE_BASEDIR="$work/sources" \
    CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CXX_COMPILER_LAUNCHER=ccache "$@"
}

# as_user PREFIX COMMAND...: with nothing but that installation on the PATH.
as_user() {
  "${become[@]}" env -i HOME="$work" PATH="$work/$1/bin" TFCC_NVRTC=none "${@:2}"
}

# One epoch of Fashion-MNIST gives about 84%.
has_learnt() {
  tail -n 1 | grep -E '"accuracy": ?0\.[89]' || fail "the model did not learn"
}

# main_job_in PREFIX [LOADER...]
main_job_in() {
  as_user "$1" tfcc "$1/share/tfcc/models/mnist.model" -o mnist
  as_user "$1" "${@:2}" ./mnist --data fashion_mnist --epochs 1 --restart --json | has_learnt
}

# pip_install ENVIRONMENT REQUIREMENT
pip_install() {
  as_builder python3 -m venv "$1"
  as_builder "$1/bin/pip" -q install "$2"
  main_job_in "$1"
  as_user "$1" python - "$1/share/tfcc/models/mnist.model" <<'PYTHON' | has_learnt
import json, sys, tfcc
net = tfcc.compile(sys.argv[1])
net.fit("fashion_mnist", epochs=1, out=f"{sys.prefix}/run", verbose=False)
print(json.dumps(net.evaluate("fashion_mnist", verbose=False)))
PYTHON
}

# reads_as_python_does INPUT DATA EXPECTED LIBRARY...: a job that has not activated the environment.
named=()
reads_as_python_does() {
  local name
  echo "model copy($1) { nan_to_num(${1%%:*}, -1) }" >copy.model
  as_user wheel tfcc copy.model
  as_user none "${named[@]}" LD_DEBUG=files LD_DEBUG_OUTPUT=opened ./copy predict --data "$2" --to copy.npy
  for name in "${@:4}"; do
    grep -q "calling init: $work/wheel/.*\.libs/$name-" opened.* || fail "no wheel's $name was used"
  done
  as_user wheel python - "$3" <<'PYTHON'
import sys, numpy
numpy.testing.assert_array_equal(numpy.load("copy.npy"), numpy.nan_to_num(numpy.load(sys.argv[1]), nan=-1))
PYTHON
}

# This takes the core that the steps below mostly leave idle.
(cd "$clone" && as_builder TFCC_NVRTC=none nice scripts/demo.sh --epochs 1 --json) >demo.json 2>demo.log &
demo=$!

as_builder "$clone/scripts/release.sh" "$(uname -m)"

say "The wheel"
pip_install wheel "$(echo "$clone"/dist/*.whl)"

say "Its libraries for files"
as_builder wheel/bin/pip -q install "$(echo "$clone"/dist/*.whl)[files]"
samples=$clone/tests/programs/fixtures/sources
reads_as_python_does "sst: f32[8, 8]" "$samples/era/*.nc" "$samples/sst.npy" libhdf5 libnetcdf
# The system's own would come first.
pillow=$(echo "$work"/wheel/lib/*/site-packages/pillow.libs)
named=("TFCC_LIBJPEG=$(echo "$pillow"/libjpeg-*)" "TFCC_LIBPNG=$(echo "$pillow"/libpng16-*)"
  "TFCC_LIBTIFF=$(echo "$pillow"/libtiff-*)")
reads_as_python_does "image: picture(20, 6, 3)" "$samples/pictures" "$samples/pictures.npy" \
  libjpeg libpng16 libtiff

say "The git URL"
pip_install git "git+file://$clone"

say "The tarball, and its program on glibc 2.17"
mkdir tarball && tar -xf "$clone"/dist/tfcc-*.tar.gz -C tarball --strip-components 1
glibc=$(echo "$work"/toolchain/*/gcc/*/sysroot/lib64)
main_job_in tarball "$glibc"/ld-linux* --inhibit-cache --library-path "$glibc"

say "The R package"
mkdir r && R CMD INSTALL -l r "$clone"/dist/tfcc_*.tar.gz >/dev/null
PATH=$work/tarball/bin:$PATH R_LIBS=r Rscript -e 'net <- tfcc::tfcc_compile(commandArgs(TRUE))
tfcc::fit(net, "fashion_mnist", epochs = 1, out = "from-r", verbose = FALSE)
cat("\"accuracy\":", tfcc::evaluate(net, "fashion_mnist", verbose = FALSE)[["accuracy"]], "\n")' \
  "$clone/models/mnist.model" | has_learnt

say "The Debian package"
apt-get -qq --simulate install "$work"/packages/tfcc_*.deb >/dev/null
dpkg-deb --field packages/tfcc_*.deb Depends | grep libllvm || fail "it does not depend on LLVM"
dpkg-deb -x packages/tfcc_*.deb debian
! objdump -p debian/usr/bin/tfcc | grep RPATH || fail "it looks for libraries in that folder"
main_job_in debian/usr

say "The clone"
wait "$demo" || fail "scripts/demo.sh failed: $(cat demo.log)"
has_learnt <demo.json
