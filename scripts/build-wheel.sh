#!/bin/sh
# Builds a wheel that carries its libraries into dist/, and runs it with no compiler on the PATH.
set -eu

repository=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
cd "$scratch"
unset PYTHONPATH

"$python" -m venv tools
tools/bin/pip install --quiet --disable-pip-version-check --no-compile auditwheel build patchelf
# By way of the sdist, so that nothing of an earlier build gets in.
tools/bin/python -m build --quiet --outdir built "$repository"
PATH=$scratch/tools/bin:$PATH auditwheel repair --wheel-dir repaired built/*.whl
tools/bin/auditwheel show repaired/*.whl

"$python" -m venv venv
venv/bin/pip install --quiet --disable-pip-version-check --no-compile --only-binary :all: \
  repaired/*.whl
env -i PATH="$scratch/venv/bin" teems short-test

mkdir -p "$repository/dist"
mv --verbose repaired/*.whl "$repository/dist"
