#!/usr/bin/env bash
# A private Slurm cluster with accounting, for tests. It needs root and Debian.
#
#   slurm-cluster.sh install          installs Debian's packages
#   slurm-cluster.sh run CMD...       starts one node, runs CMD beside it, and stops it again
#   slurm-cluster.sh run-site CMD...  the same with four nodes, two partitions, limits and backfilling
#   slurm-cluster.sh run-gpus CMD...  the same with two nodes, two types of GPU and a licence
#
# CMD can call `stop-controller` and `start-controller` on this script. The cluster has no
# authentication, so it lives in a network namespace of its own, where nothing else can reach it.
set -euo pipefail

as_slurm() { setpriv --reuid=slurm --regid=slurm --init-groups "$@"; }

# Starts a daemon as the user slurm, and keeps its process id.
daemon() {
  local name=$1
  shift
  setpriv --reuid=slurm --regid=slurm --init-groups "$@" >>"$ARES_SLURM_DIR/$name.log" 2>&1 </dev/null &
  echo $! >"$ARES_SLURM_DIR/$name.id"
}

stop() {
  local id
  id=$(cat "$ARES_SLURM_DIR/$1.id" 2>/dev/null) || return 0
  rm "$ARES_SLURM_DIR/$1.id"
  kill "$id" 2>/dev/null || return 0
  for _ in $(seq 100); do
    [[ $(ps -o stat= -p "$id") =~ ^Z?$|^Z ]] && return 0
    sleep 0.1
  done
  kill -9 "$id" 2>/dev/null || true
}

await() {
  for _ in $(seq 200); do
    "$@" >/dev/null 2>&1 && return 0
    sleep 0.3
  done
  echo "the cluster did not come up: $*" >&2
  tail -n 20 "$ARES_SLURM_DIR"/*.log >&2
  return 1
}

node_is_up() { sinfo -h -o %t | grep -Eq 'idle|alloc' && ! sinfo -h -o %t | grep -Evq '^(idle|alloc|mix)$'; }
listens() { ss -Hltn "sport = :$1" | grep -q .; }

start_controller() {
  daemon slurmctld slurmctld -D
  await listens 16817
}

one_node() {
  cat <<CONF
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
MaxArraySize=4
PriorityWeightAge=1000
NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=localhost CPUs=1
PartitionName=p Nodes=n1 Default=YES State=UP
CONF
}

four_nodes() {
  local here="NodeAddr=127.0.0.1 NodeHostname=localhost"
  cat <<CONF
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=batch_sched_delay=0,bf_interval=2,bf_resolution=10
PriorityWeightAge=1000
PriorityWeightFairshare=2000
PriorityWeightJobSize=1000
PriorityMaxAge=10
PriorityDecayHalfLife=10
PriorityCalcPeriod=1
AccountingStorageEnforce=associations,limits
NodeName=DEFAULT CPUs=4 RealMemory=4000 Features=old
NodeName=n1 $here Port=17001
NodeName=n2 $here Port=17002
NodeName=n3 $here Port=17003
NodeName=n4 $here Port=17004 RealMemory=16000 Features=new Weight=10
PartitionName=p Nodes=n[1-4] Default=YES MaxTime=60
PartitionName=big Nodes=n4 PriorityTier=2 MaxTime=60
CONF
}

two_types_of_gpu() {
  local here="NodeAddr=127.0.0.1 NodeHostname=localhost"
  # Slurm wants a device file for each GPU, and any will do.
  printf 'NodeName=n1 Name=gpu Type=%s File=%s\n' a100 /dev/null t4 /dev/zero >"$ARES_SLURM_DIR/gres.conf"
  cat <<CONF
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=1
GresTypes=gpu
Licenses=solver:1
AccountingStorageTRES=gres/gpu,gres/gpu:a100,gres/gpu:t4,license/solver
NodeName=n1 $here Port=17001 CPUs=4 Gres=gpu:a100:1,gpu:t4:1
NodeName=n2 $here Port=17002 CPUs=4
PartitionName=one Nodes=n1 Default=YES
PartitionName=two Nodes=n2
CONF
}

configure() {
  local dir=$ARES_SLURM_DIR
  cat >"$dir/slurm.conf" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=slurm
SlurmdUser=slurm
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
MessageTimeout=3
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool/%n
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd-%n.pid
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=16819
MpiDefault=none
MailProg=$(type -P true)
SelectType=select/cons_tres
PriorityType=priority/multifactor
SlurmdParameters=config_overrides
ReturnToService=2
Include cluster.conf
CONF
  "$layout" >"$dir/cluster.conf"
  cat >"$dir/slurmdbd.conf" <<CONF
AuthType=auth/none
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort=16819
CommunicationParameters=NoInAddrAny
SlurmUser=slurm
PidFile=$dir/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=13306
StorageUser=slurm
CONF
  echo CgroupPlugin=cgroup/v1 >"$dir/cgroup.conf"
  mkdir -p "$dir/state" "$dir"/spool/n{1..4}
  chmod 755 "$dir"
  chmod 600 "$dir/slurmdbd.conf"
  chown -R slurm:slurm "$dir"
}

clean_up() {
  scancel --user=slurm 2>/dev/null || true
  for name in n{1..4} slurmctld slurmdbd mariadb; do stop $name; done
  rm -rf "$ARES_SLURM_DIR"
}

case ${1:-} in
install)
  packages=(slurmctld slurmd slurmdbd slurm-client mariadb-server iproute2 procps)
  dpkg -s "${packages[@]}" >/dev/null 2>&1 && exit
  # The packages would otherwise start system-wide daemons of their own.
  if [[ ! -e /usr/sbin/policy-rc.d ]]; then
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    trap 'rm /usr/sbin/policy-rc.d' EXIT
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
  ;;
run) exec unshare --net --uts bash "$0" run-inside one_node "${@:2}" ;;
run-site) exec unshare --net --uts bash "$0" run-inside four_nodes "${@:2}" ;;
run-gpus) exec unshare --net --uts bash "$0" run-inside two_types_of_gpu "${@:2}" ;;
run-inside)
  layout=$2
  shift 2
  [[ $(ip -o link show up | wc -l) == 0 ]] || { echo "use \`run\`, which makes the namespace" >&2; exit 2; }
  hostname localhost
  ip link set lo up
  # With only one address, Slurm's name look-ups fail.
  ip address add 127.0.0.2/8 dev lo
  ARES_SLURM_DIR=$(mktemp -d /tmp/ares-slurm.XXXXXX)
  export ARES_SLURM_DIR SLURM_CONF=$ARES_SLURM_DIR/slurm.conf
  trap clean_up EXIT
  configure
  database=(--no-defaults --datadir="$ARES_SLURM_DIR/db" --innodb-log-file-size=16M)
  (cd / && as_slurm mariadb-install-db "${database[@]}" --skip-test-db) >"$ARES_SLURM_DIR/install.log" 2>&1
  daemon mariadb mariadbd "${database[@]}" --skip-grant-tables --bind-address=127.0.0.1 --port=13306 --socket="$ARES_SLURM_DIR/db.socket"
  await listens 13306
  daemon slurmdbd slurmdbd -D
  await listens 16819
  sacctmgr -i add cluster test >/dev/null
  start_controller
  for node in $(sinfo -h -N -o %N | sort -u); do daemon "$node" slurmd -D -N "$node"; done
  await node_is_up
  "$@"
  ;;
stop-controller) stop slurmctld ;;
start-controller) start_controller && await node_is_up ;;
*)
  sed -n '2,10s/^# \?//p' "$0" >&2
  exit 2
  ;;
esac
