#!/bin/sh
# Starts four emulated hosts of eight GPUs each, runs some jobs on them, and stops them.
set -eu

work=$(mktemp -d)
export KERF_DIR="$work/cluster" PATH="$1:$PATH"
trap 'kerf down >/dev/null 2>&1; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$work"

say() { printf '\n# %s\n' "$1"; }
show() {
	printf '$ %s\n' "$1"
	eval "$1" </dev/null
}

say "A cluster in one process. Its GPUs are made up, and its jobs really run."
show 'kerf up --layout karolina --detach'
show 'pbsnodes -aSj'

say "A job gets one GPU, with the cores next to it."
cat >gpu.sh <<'JOB'
#PBS -N gpu -j oe -o gpu.out
echo "$NCPUS cores and $CUDA_VISIBLE_DEVICES"
qstat -f json $PBS_JOBID | grep exec_vnode
JOB
show 'cat gpu.sh'
show 'qsub -q qgpu -l select=1 -W block=true gpu.sh'
show 'cat gpu.out'

say "Two chunks on two hosts. Each rank sees the GPUs of its own host."
launcher='pbsdsh --'
if command -v mpirun >/dev/null; then
	launcher=mpirun
fi
cat >rank.sh <<'RANK'
#!/bin/sh
echo "host $KERF_HOST_RANK of $KERF_NHOSTS: $CUDA_VISIBLE_DEVICES"
RANK
chmod +x rank.sh
cat >ranks.sh <<JOB
#PBS -N ranks -j oe -o ranks.out -l select=2:ngpus=2:mpiprocs=2,place=scatter
#PBS -v OMPI_ALLOW_RUN_AS_ROOT=1,OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
cd \$PBS_O_WORKDIR
$launcher \$PWD/rank.sh | sort
JOB
[ "$(id -u)" = 0 ] || sed -i /OMPI_/d ranks.sh
show 'cat ranks.sh'
show 'qsub -q qgpu -W block=true ranks.sh'
show 'cat ranks.out'

say "With one GPU busy, a job that wants all 32 has to wait. Kerf says why."
show 'qsub -q qgpu -N small -l select=1,walltime=10:00 -- /bin/sleep 600'
show 'qsub -q qgpu -N large -l select=32,walltime=10:00 -- /bin/true'
show 'qstat'
show 'qstat --why 4'

say "That is all. To try it yourself, see the README."
show 'kerf down'
