#!/bin/sh
# Makes VERSION.tar.gz: a stopped cluster and its backup, which every later Kerf must open.
# Run it as root, with the commands on PATH, when a stored format changes. Keep the older files.
set -eu
[ "${1-}" = inside ] || exec unshare --uts --mount "$0" inside
archive=$(realpath "$(dirname "$0")")/$(kerf --version | sed 's/.* //').tar.gz
hostname head
mount -t tmpfs tmpfs /mnt
cd /mnt
export KERF_DIR=/mnt/cluster HOME=/mnt

kerf up --detach --layout karolina
qmgr -c 'set server job_history_duration = 876000:00:00'
qmgr -c 'create resource site type=string'
qmgr -c 'create account climate users=root,budget.ngpus=1000:00:00'
pbsnodes -o -C 'fan' acn04
echo 'exit 3' | qsub -N failed -W block=true || true
echo 'echo "$WORD"' | qsub -N held -h -v WORD=kept -j oe -o /dev/null -l site=north,walltime=60 -A climate
qsub -N sweep -h -J 1-100 -- /bin/true

# Restoring writes a snapshot, so the store has one, and records after it.
kerf backup backup
kerf restore backup
qsub -N waits -W depend=afterok:2 -- /bin/true
qalter -p 7 2
kerf backup backup
kerf down
rm cluster/state/ballast
tar -czf "$archive" backup cluster/daemon.json cluster/state cluster/accounting cluster/accounting-ledger
