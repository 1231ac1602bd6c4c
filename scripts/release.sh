#!/usr/bin/env bash
# Leaves in dist/ a tarball and a wheel for x86-64 and for AArch64, each tried on glibc 2.17, and
# the R package. `scripts/release.sh x86_64` makes those of one.
set -euo pipefail
# shellcheck source=scripts/packages.sh
source "$(dirname "${BASH_SOURCE[0]}")/packages.sh"

(($#)) || set -- x86_64 aarch64
for arch; do
  [[ $arch == "$(uname -m)" ]] || command -v "qemu-$arch" >/dev/null ||
    fail "trying the release for $arch needs qemu-$arch, from the package qemu-user"
done

mkdir -p "$root/dist"
for arch; do
  folder=$root/build-$arch
  "$root/scripts/release/build.sh" "$arch" # pip would do this too, but in silence
  "$root/scripts/release/try.sh" "$arch"
  rm -rf "$folder/wheel"
  TFCC_ARCH=$arch run_pip -q wheel --no-deps --wheel-dir "$folder/wheel" "$root"
  wheel=$(basename "$folder"/wheel/*.whl)
  (($(stat -c %s "$folder/wheel/$wheel") < 60000000)) || fail "$wheel has grown past 60 MB"
  name=${wheel%%-py3-*}-linux-$arch
  tar -czf "$root/dist/$name.tar.gz" -C "$folder" --owner 0 --group 0 --transform "s/^tree/$name/" tree
  mv "$folder/wheel/$wheel" "$root/dist"
  (cd "$root" && du -h --si "dist/$name.tar.gz" "dist/$wheel")
done
tar -czhf "$root/dist/tfcc_$(cut -d - -f 2 <<<"$wheel").tar.gz" -C "$root" --owner 0 --group 0 \
  --exclude '*.o' --exclude '*.so' --transform 's/^r/tfcc/' r
