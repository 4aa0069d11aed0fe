#!/bin/sh
# Builds deploy/Containerfile with buildah, on a Debian base that is made here, and runs the short
# test, the quick reproduction and the service in it. It needs root, and no container engine.
# Arguments go to `buildah build`.
set -eu

cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
trap 'exit 130' INT TERM
export BUILDAH_ISOLATION=chroot

buildah() { command buildah --root "$scratch/store" --runroot "$scratch/run" --storage-driver vfs "$@"; }

mmdebstrap --quiet --variant=minbase bookworm "$scratch/base.tar"
base=$(buildah from scratch)
buildah add --quiet "$base" "$scratch/base.tar" /
buildah config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
buildah commit --quiet --rm "$base" localhost/base
buildah build --pull-never --build-arg BASE=localhost/base -f deploy/Containerfile -t pyteems "$@" .

buildah run "$(buildah from --pull-never localhost/pyteems)" -- sh -eu -c '
  if command -v c++ cc || test -e /usr/include/stdio.h; then echo "It has a compiler"; exit 1; fi
  teems short-test
  teems repro --quick --dir results
  teems serve --dir fleet --epoch-ms 100 &
  trap "kill $!; wait" EXIT
  timeout 60 sh -c "until teems status --dir fleet >/dev/null 2>&1; do sleep 1; done"
  teems user create --home alice --manifest fleet/manifest.toml --insecure-no-attestation
  teems user sync --home alice --epochs 3
'
echo "== The container works"
