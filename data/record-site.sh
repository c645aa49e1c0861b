#!/usr/bin/env bash
# Makes the sample site: a private Slurm runs synthetic jobs for a quarter of an hour, and `ares collect` writes it down.
#
#   ARES=$(type -P ares) scripts/slurm-cluster.sh run-site data/record-site.sh data/site
set -euo pipefail

sacctmgr -i add account physics Fairshare=50 >/dev/null
sacctmgr -i add account biology Fairshare=30 >/dev/null
sacctmgr -i add account teaching Fairshare=20 GrpTRES=cpu=3 >/dev/null
sacctmgr -i add user slurm Account=physics,biology,teaching >/dev/null
sleep 3

# Each kind: its account, name, usual seconds, and options.
kinds=(
  "physics lattice 35 --nodes=2 --ntasks-per-node=4 --time=3"
  "physics fit 25 --ntasks=2 --time=2"
  "physics fit 25 --ntasks=2 --time=2"
  "biology align 30 --ntasks=1 --mem=2500 --time=2"
  "biology fold 40 --ntasks=4 --time=5 --constraint=old"
  "biology assemble 35 --ntasks=2 --mem=10000 --time=3 --partition=big"
  "teaching homework 12 --ntasks=1 --time=1"
  "teaching homework 12 --ntasks=1 --time=1"
)
RANDOM=42
for job in $(seq 160); do
  read -r account name seconds options <<<"${kinds[RANDOM % ${#kinds[@]}]}"
  seconds=$((seconds / 2 + RANDOM % seconds))
  # shellcheck disable=SC2086
  setpriv --reuid=slurm --regid=slurm --init-groups sbatch --chdir=/ --output=/dev/null --account="$account" \
    --job-name="${name}_$job" $options --wrap "exec sleep $seconds" >/dev/null
  sleep $((RANDOM % 9))
done
while [[ -n $(squeue -h) ]]; do sleep 5; done
sleep 5
"${ARES:-ares}" collect "$1" --since 1h --anonymise
# Reports know a synthetic site by its name.
sed -i 's/^ClusterName=.*/ClusterName=synthetic-sample/' "$1/slurm.conf"
