package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/hostname"
)

// slurmSettings is Slurm at its fastest on one host: no accounting, no cgroups, and no pause between scheduling passes.
const slurmSettings = `ClusterName=bench
SlurmUser=root
SlurmctldHost=HOST(127.0.0.1)
SlurmctldPort=PORT1
SlurmdPort=PORT2
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=DIR/munge.socket
StateSaveLocation=DIR/controller
SlurmdSpoolDir=DIR/node
SlurmctldPidFile=DIR/controller.pid
SlurmdPidFile=DIR/node.pid
SlurmctldLogFile=DIR/controller.log
SlurmdLogFile=DIR/node.log
SlurmctldDebug=error
SlurmdDebug=error
MailProg=/bin/true
MessageTimeout=30
MinJobAge=5

ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
PriorityType=priority/basic
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=300

SlurmdParameters=config_overrides
NodeName=HOST NodeAddr=127.0.0.1 Sockets=1 CoresPerSocket=32 ThreadsPerCore=1
PartitionName=all Nodes=HOST Default=YES State=UP
`

// slurmUsable says why Slurm cannot be measured here, if it cannot.
func slurmUsable() error {
	for _, program := range []string{"/usr/sbin/munged", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/bin/sbatch"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is not installed", program)
		}
	}
	if os.Geteuid() != 0 {
		return errors.New("its daemons need root")
	}
	// They listen on the address of the machine's name.
	if address, err := net.ResolveIPAddr("ip4", must(os.Hostname())); err != nil || address.String() != "127.0.0.1" {
		return errors.New("it would listen beyond the loopback address, since this machine's name is not 127.0.0.1")
	}
	return nil
}

// startSlurm runs a Slurm of its own, which shares nothing with one that the machine may have.
func (l *lab) startSlurm() batchSystem {
	dir := must(os.MkdirTemp("/run", "kerf-bench-")) // munge distrusts anything beneath /tmp
	l.atEnd(func() { check(os.RemoveAll(dir)) })
	in := func(name string) string { return filepath.Join(dir, name) }
	host := hostname.Short(must(os.Hostname()))
	port := freePorts(2)
	settings := strings.NewReplacer("HOST", host, "DIR", dir, "PORT1", fmt.Sprint(port), "PORT2", fmt.Sprint(port+1)).Replace(slurmSettings)
	check(errors.Join(os.Chmod(dir, 0o755), os.Mkdir(in("controller"), 0o755), os.Mkdir(in("node"), 0o755),
		os.WriteFile(in("munge.key"), []byte(rand.Text()+rand.Text()), 0o600)))

	environment := "SLURM_CONF=" + l.file("slurm.conf", settings)
	root := l.shell(l.self, environment)
	munge := l.daemon(root.command("/usr/sbin/munged", "-F", "--num-threads", "10",
		"--socket", in("munge.socket"), "--key-file", in("munge.key"), "--pid-file", in("munge.pid"), "--seed-file", in("munge.seed")))
	l.await("munge", 10*time.Millisecond, func() bool {
		_, err := os.Stat(in("munge.socket"))
		return err == nil
	})
	pids := []int{munge, l.daemon(root.command("/usr/sbin/slurmctld", "-D")), l.daemon(root.command("/usr/sbin/slurmd", "-D"))}
	l.await("Slurm's node", 100*time.Millisecond, func() bool { return root.run("/usr/bin/sinfo", "-h", "-o", "%t") == "idle" })
	return batchSystem{
		lab: l, users: l.shell(l.user, environment), pids: pids,
		submit: "/usr/bin/sbatch -o /dev/null -e /dev/null", hold: "--hold", array: "--array",
		listings: [3]string{"/usr/bin/squeue", "/usr/bin/squeue -o %all", "/usr/bin/squeue --json"},
	}
}
