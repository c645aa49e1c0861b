#!/usr/bin/env bash
# Builds the wheel from the sdist, installs it in a clean environment outside the checkout, and runs the lints, the
# tests and the notebook there.
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m venv "$scratch/env"
export PATH="$scratch/env/bin:$PATH" PYTHONDONTWRITEBYTECODE=1
pip install -q --no-compile -r "$root/python/requirements.txt"

cd "$root"
ruff check --no-cache bench examples python
ruff format --no-cache --check bench examples python
mypy bench examples/*.py python/ares
maturin sdist --out "$scratch"

cd "$scratch"
# An sdist's files all have one old time, by which cargo would take an earlier build for this one.
mkdir source
tar -xmf ./*.tar.gz -C source --strip-components=1
# The profile of `cargo test`, whose dependencies are then built already.
CARGO_TARGET_DIR="$root/target" MATURIN_PEP517_ARGS='--profile dev' pip wheel -q --no-deps ./source
pip install -q ./*-abi3-*.whl
python -m mypy.stubtest ares._native
pytest -q -p no:cacheprovider "$root/python/tests"
