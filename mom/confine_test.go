package mom

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/stream"
)

const showCPUs = "grep Cpus_allowed_list /proc/self/status"

func (s *site) confinement(settings momapi.Confinement) {
	s.send(momapi.Command{Config: &momapi.Config{Revision: 1, Confinement: settings}})
}

func (o *order) run(command string) string {
	task := fmt.Sprint(command, o.want.Revision)
	equal(o.t, "error", o.task(stream.Call{Task: task, Start: &stream.Start{Command: []string{"sh", "-c", command}}}).Error, "")
	return o.outputOf(task)
}

func (o *order) outputOf(task string) (output string) {
	for next := int64(0); ; {
		read := stream.Read{Parcel: next, Done: next}
		for _, piece := range o.task(stream.Call{Task: task, Read: &read}).Pieces {
			if output, next = output+string(piece.Data), read.Parcel+1; piece.Exited {
				return strings.TrimSpace(output)
			}
		}
	}
}

func TestJobsHaveCoresOfTheirOwn(t *testing.T) {
	s := machine(t)
	if s.heard().host.Vnodes[0].CPUs < 2 {
		t.Skip("needs two cores")
	}
	const script = showCPUs + "; sleep 600"
	first := s.job(script).start().says("Cpus")
	second := s.job(script).start().says("Cpus")
	equal(t, "same cores", first.output() == second.output(), false)
	equal(t, "a task's cores", second.run(showCPUs), second.output())

	first.pause(true)
	s.stop()
	s.up()
	third := s.job(script).start().says("Cpus")
	equal(t, "the cores after a suspension", third.output(), first.output())
	second.delete(0).ended()
	first.pause(false)
	equal(t, "the cores after resuming", first.run(showCPUs), second.output())
}

func TestAJobCannotWidenItsCores(t *testing.T) {
	needRoot(t)
	machine(t).job(`before=$(` + showCPUs + `); taskset -p ffffffff $$ > /dev/null; [ "$before" = "$(` + showCPUs + `)" ]`).prints("")
}

func TestAMemoryKillIsReportedThoughTheScriptSucceeds(t *testing.T) {
	s := machine(t)
	neighbour, hog := s.job(untilGo).start(), s.job("dd if=/dev/zero bs=100M count=1 2> /dev/null | sleep 3; exit 0")
	hog.Run.Placement[0].Slices[0].Mem = 20 << 20
	hog.start().ends(job.ExitOverMemory, "mem exceeded limit 20mb")
	hog.says("job killed: mem exceeded limit 20mb").touch("go")
	neighbour.ends(0, "")
}

func TestUseIsMeasured(t *testing.T) {
	needRoot(t)
	used := machine(t).job("dd if=/dev/zero of=/dev/null bs=50M count=1; sh -c 'ulimit -t 1; while :; do :; done'; exit 0").start().ends(0, "").Used
	if used.CPUMillis < 900 || used.Mem < 50<<20 || used.Mem > 200<<20 || used.CPUPercent == 0 || used.Walltime < 1 {
		t.Errorf("used %+v", used)
	}
}

func TestProcessesAreLimitedAndAllKilled(t *testing.T) {
	needRoot(t)
	s := machine(t)
	s.confinement(momapi.Confinement{MaxProcesses: 20})
	o := s.job(`sh -c 'for i in $(seq 40); do sleep 600 & done'; echo done; exec sleep 600`).start().says("done")
	if count := len(s.mom.groupFor(o.id).Processes()); count > 20 || !strings.Contains(o.output(), "fork") {
		t.Errorf("%d processes, and the output %q", count, o.output())
	}
	neighbour := s.job("/bin/echo fine")
	neighbour.prints("fine")
	s.send(momapi.Command{Forget: []job.RunID{neighbour.id}})
	o.delete(0).ends(job.ExitSignalBase+9, "")
	o.leavesNothing()
}

func TestOtherUsersProcessesAreHiddenUnlessTheSiteShowsThem(t *testing.T) {
	needRoot(t)
	s := machine(t)
	look := fmt.Sprintf("[ -e /proc/self/status ] && [ -e /proc/%d ] && echo seen; true", os.Getpid())
	s.job(look).prints("")
	s.confinement(momapi.Confinement{ShowProcesses: true})
	s.job(look).prints("seen")
}

func TestAJobHasOnlyItsOwnersRights(t *testing.T) {
	needRoot(t)
	s := machine(t)
	defer unix.Close(must(unix.Open(s.dir, unix.O_RDONLY, 0))) // as a careless parent of the daemon would leave it
	s.job("id -u; id -G; ls spool/*/state spool 2> /dev/null; stat -c '%a %u' $TMPDIR; ls /proc/self/fd | tr -d '\\n'").prints("1\n1\n700 1\n0123")
	s.touch("guarded")
	must(0, os.Symlink("guarded", s.dir+"/link"))
	o := s.job("echo overwritten")
	o.Output = s.dir + "/link"
	o.start().ends(job.ExitCannotStart, "/link as daemon: permission denied")
	equal(t, "the guarded file", o.output(), "")
}

func TestPrivateTmp(t *testing.T) {
	needRoot(t)
	s := machine(t)
	s.confinement(momapi.Confinement{PrivateTmp: true, OpenFiles: 500, LockedMemory: 1 << 20})
	name := filepath.Base(s.dir) + ".litter"
	o := s.job(fmt.Sprintf("touch /tmp/%s /dev/shm/%[1]s; echo $(ulimit -n) $(ulimit -l); ", name) + untilGo).start().says("500 1024")
	equal(t, "what a task sees", o.run("ls /dev/shm; ls /tmp | grep litter"), name+"\n"+name)
	equal(t, "on the host", exists("/tmp/"+name) || exists("/dev/shm/"+name), false)
	s.touch("go")
	o.ends(0, "")
	o.leavesNothing()
}

func TestLockedMemoryIsUnlimitedWhereTheMOMMayRaiseIt(t *testing.T) {
	s := machine(t)
	var limit unix.Rlimit
	must(0, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	want := fmt.Sprint(limit.Max >> 10)
	if exec.Command("sh", "-c", "ulimit -l unlimited").Run() == nil {
		want = "unlimited"
	}
	s.job("ulimit -l").prints(want)
}

func TestCgroupsAreRemovedWithInnerOnesAndAfterACrash(t *testing.T) {
	needRoot(t)
	s := machine(t)
	o, stays := s.job(untilGo).start(), s.job("sleep 600").start()
	o.running()
	stays.running()
	inner := filepath.Join(s.mom.groupFor(o.id).Dirs[cgroup.Freezer], "container/inner")
	must(0, os.MkdirAll(inner, 0o755))
	orphan, foreign := s.mom.groupFor(job.RunID{Job: job.ID{Seq: 99}}), abilities().groups.Child("kerf-job.00000000."+s.options.Name+"@1.1")
	must(0, orphan.Create())
	must(0, foreign.Create())
	defer foreign.Destroy(patience) //nolint:errcheck // it is empty
	s.stop()
	s.up()
	equal(t, "the orphan is there", exists(orphan.Dirs[cgroup.Freezer]), false)
	equal(t, "another cluster's is there", exists(foreign.Dirs[cgroup.Freezer]), true)
	s.touch("go")
	o.ends(0, "")
	equal(t, "the inner one is there", exists(inner), false)
	equal(t, "the other job", stays.running().Phase, momapi.Running)
}

func TestRootRunsNothingUnconfined(t *testing.T) {
	needRoot(t)
	full := abilities
	defer func() { abilities = full }()
	abilities = func() powers {
		lesser := full()
		lesser.groups = lesser.groups.Only(cgroup.Freezer, cgroup.CPUSet, cgroup.PIDs, cgroup.Devices)
		return lesser
	}
	o := machine(t).job("").start()
	o.ends(job.ExitRetry, "cannot confine the job: the MOM may not make cgroups for memory")
	equal(t, "it ran", exists(o.OutputPath()), false)
	o.leavesNothing()
	o.stop()
}
