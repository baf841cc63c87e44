#!/usr/bin/env bash
# Starts a Slurm of two nodes on loopback in the folder given, and runs the recipe of docs/clusters.md on their CPUs.
set -euo pipefail
manual=$(cd "$(dirname "$0")/../.." && pwd)/docs/clusters.md
mkdir -p "$1" && cd "$1"
export SLURM_CONF="$PWD/slurm.conf"
cat >slurm.conf <<CONF
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$PWD/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool-%n
SlurmctldPidFile=$PWD/control.pid
SlurmdPidFile=$PWD/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
NodeName=one NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=16818 CPUs=1
NodeName=two NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 Port=16819 CPUs=1
PartitionName=all Nodes=one,two Default=YES State=UP
CONF
echo CgroupPlugin=cgroup/v1 >cgroup.conf
mkdir state spool-one spool-two
head -c 64 /dev/urandom >munge.key && chmod 600 munge.key
trap 'kill $(jobs -p); wait' EXIT # they write their state as they stop, and the caller then removes it
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" --pid-file=munge.pid --seed-file=munge.seed 2>munge.log &
sleep 1
slurmctld -D >control.log 2>&1 &
slurmd -D -N one >one.log 2>&1 &
slurmd -D -N two >two.log 2>&1 &
for _ in $(seq 60); do
  [ "$(sinfo --noheader --states=idle --format=%D 2>/dev/null)" = 2 ] && break
  sleep 1
done
sed -n '/^#!.bin.sh/,/fleet/p' "$manual" | sed 's/health --node/health -d cpu --node/' >accept.sh
timeout 1200 sbatch --wait --nodes=2 accept.sh || status=$?
cat slurm-*.out || tail -n 20 ./*.log
# The two nodes share their cores, so either may be slow. A CPU has no rating, so both are unjudged at best.
insights-bench fleet health-* --expect 2 --tolerance 100 --json >fleet.json || [ $? = 1 ]
grep -q '"name": "one"' fleet.json
grep -q '"name": "two"' fleet.json
grep -q '"missing": 0' fleet.json
if grep -E '"status": "(failed|unreadable)"' fleet.json; then exit 1; fi
grep -q 'Memory bandwidth' slurm-*.out
grep -q 'of 2 nodes ok' slurm-*.out
[ "${status:-0}" -le 1 ]
