package mom

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// inOwnMounts reports whether the test runs in a mount namespace of its own. If not, it runs it again in one.
func inOwnMounts(t *testing.T) bool {
	const mark = "KERF_TEST_OWN_MOUNTS"
	if os.Getenv(mark) != "" {
		return true
	}
	again := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), mark+"=1", "KERF_TEST_PROGRAMS="+programs)
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	output, err := again.CombinedOutput()
	if err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
	return false
}

// mountHung makes a file system that never answers: one of FUSE, whose requests nobody reads.
func (s *site) mountHung() string {
	folder := s.dir + "/hung"
	must(0, os.Mkdir(folder, 0o777))
	fd := must(syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0))
	must(0, syscall.Mount("hung", folder, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40777,user_id=0,group_id=0,allow_other", fd)))
	s.t.Cleanup(func() {
		syscall.Close(fd)
		must(0, syscall.Unmount(folder, syscall.MNT_DETACH))
	})
	return folder
}

func TestAHungFileSystemKeepsNoJobFromEnding(t *testing.T) {
	t.Parallel()
	needRoot(t)
	if !exists("/dev/fuse") {
		t.Skip("needs /dev/fuse")
	}
	if !inOwnMounts(t) {
		return
	}
	s := emulated(t)
	hung := s.mountHung()
	output, deleted, program, task, inside := s.job(""), s.job(""), s.job(""), s.job("sleep 600"), s.job("cat "+hung+"/data")
	output.Output, deleted.Output = hung+"/out", hung+"/out"
	program.Spec.Command, program.Spec.Shell, program.script = []string{hung + "/program"}, hung+"/shell", ""
	output.want.Walltime, program.want.Walltime, task.want.Walltime, inside.want.Walltime = 1, 1, 2, 1
	for _, o := range []*order{output, deleted, program, task, inside} {
		o.start()
	}
	task.running()
	s.until("its shepherd", func() bool { return exists(s.mom.spool.Result(deleted.id)) })
	deleted.delete(600)
	start := stream.Call{Task: "t", Start: &stream.Start{Command: []string{hung + "/program"}}}
	_, _ = s.call(momapi.Call{Run: task.id, Task: wire.Encode(start)}) // it never starts
	s.job("echo well").prints("well")

	task.endsUnaided(job.ExitOverTime, "walltime")
	inside.endsUnaided(job.ExitOverTime, "walltime")
	output.endsUnaided(job.ExitRetry, hung+"/out did not answer")
	program.endsUnaided(job.ExitRetry, "may be hung")
	equal(t, "revision", deleted.ended().Revision, 2)
}
