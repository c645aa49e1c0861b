#!/bin/sh
# Rebuilds the synthetic samples and the sample model. ARES names the binary.
set -eu
ares=${ARES:-ares}
cd "$(dirname "$0")"
"$ares" generate --jobs 6000 -o trace.csv --quotas-out quotas.csv
"$ares" label trace.csv --quotas quotas.csv --policy fcfs --yield-limit 0 --samples 1000 -o labelled.csv
"$ares" label trace.csv --quotas quotas.csv --policy fcfs --at 15h --rules snapshot-rules.toml -o snapshot.csv
"$ares" train labelled.csv -o ../models/sample.ares --trees 40 --min-leaf 3 --monotone
