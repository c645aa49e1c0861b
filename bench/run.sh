#!/bin/sh
# Builds ares, installs its Python package and the peers, and runs the benchmark. See docs/performance.md.
set -eu
cd "$(dirname "$0")/.."
cargo build --release --locked --bins --example forest_timing
python3 -m venv target/python
target/python/bin/pip install -q -r bench/requirements.txt .
exec target/python/bin/python -B bench/run.py "$@"
