#!/bin/sh
# Installs the package as users do, without the optional crypto libraries, and runs it from another
# folder: first a wheel built from the sdist, then the last commit by its git URL.
set -eu

repository=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
cd "$scratch"
unset PYTHONPATH
export CMAKE_ARGS=-DTEEMS_IPSEC_MB=OFF

check() {
  echo "== Installing $1"
  "$python" -m venv --clear venv
  venv/bin/pip install --quiet --disable-pip-version-check --no-compile "$1"
  venv/bin/python -c 'from pyteems import _core; assert _core.available_crypto() == ["openssl"]'
  venv/bin/teems short-test
  # These need the audit driver with its symbols and lines, and the source.
  venv/bin/teems audit --only masks --only released
  # An engine is compiled against the package's own headers and archive.
  rm -f mine.cpp
  venv/bin/teems engine new mine
  XDG_CACHE_HOME="$scratch/cache" venv/bin/teems run --engine mine.cpp --clients 4096 --servers 4
  # These two read the data files of the package.
  venv/bin/teems repro --dry-run
  venv/bin/teems plot --paper
}

"$repository/.venv/bin/python" -m build --quiet --outdir dist "$repository"
check dist/*.whl
check "git+file://$repository"
echo "== Both installations work"
