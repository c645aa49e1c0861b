#!/usr/bin/env bash
# Checks the links in every Markdown file, builds the manual as a site in target/book, and checks the site's links.
# It needs mdBook and lychee. If either is missing, it installs both from conda-forge with micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

PATH=$PATH:$PWD/target/book-tools/bin
if ! command -v mdbook >/dev/null || ! command -v lychee >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "Install mdBook and lychee first, for example with: cargo install --locked mdbook lychee" >&2
    exit 1
  fi
  micromamba create --quiet --yes --prefix "$PWD/target/book-tools" --channel conda-forge mdbook=0.5 lychee=0.23
fi

# Links to other sites are not followed, so that the result depends only on this repository.
check_links() { lychee --offline --include-fragments --no-progress "$@"; }

check_links '*.md' 'docs/**/*.md' 'data/*.md' 'models/*.md'
mdbook build
check_links --exclude-path 404.html 'target/book/**/*.html'
