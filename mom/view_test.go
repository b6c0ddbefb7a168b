package mom

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/vnode"
)

// watchUnmount returns what tells whether the file system of a path is gone. The watch does not keep it alive.
func watchUnmount(t *testing.T, path string) (gone func() bool) {
	fd := must(unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC))
	t.Cleanup(func() { unix.Close(fd) })
	must(unix.InotifyAddWatch(fd, path, unix.IN_UNMOUNT))
	return func() bool {
		n, _ := unix.Read(fd, make([]byte, 256))
		return n > 0
	}
}

func TestSharedMemoryIsAJobsOwnAndGoesWithIt(t *testing.T) {
	needRoot(t)
	for name, end := range map[string]func(o *order, shepherd int){
		"deleted":          func(o *order, _ int) { o.delete(0) },
		"MOM restarted":    func(o *order, _ int) { o.stop(); o.up(); o.delete(0) },
		"shepherd is lost": func(_ *order, shepherd int) { must(0, syscall.Kill(shepherd, syscall.SIGKILL)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := emulated(t)
			s.confinement(momapi.Confinement{ShowProcesses: true}) // so that nothing else calls for a namespace
			litter := "/dev/shm/" + filepath.Base(s.dir)
			t.Cleanup(func() { os.Remove(litter) })
			const look = "echo $(ls -A /dev/shm) $(ipcs | grep -c ^0x)"
			o := s.job("echo x > " + litter + "; ipcmk -M 4242 -S 1 -Q > /dev/null; echo $PPID up; sleep 600").start().says("up")
			o.running()
			shepherd := must(strconv.Atoi(strings.Fields(o.output())[0]))
			equal(t, "what a task sees", o.run(look), filepath.Base(litter)+" 3")
			s.job(look).prints("0")
			equal(t, "the file is on the host", exists(litter), false)
			equal(t, "the segment is on the host", strings.Contains(string(must(os.ReadFile("/proc/sysvipc/shm"))), " 4242 "), false)
			gone := watchUnmount(t, fmt.Sprint("/proc/", shepherd, "/root/dev/shm"))
			end(o, shepherd)
			o.ended()
			o.until("its /dev/shm to go", gone)
		})
	}
}

func TestSharedMemoryIsFreedBeforeAJobsEndIsTold(t *testing.T) {
	needRoot(t)
	o := emulated(t).job("")
	// The shepherd of an interactive job stays until its output has been read.
	o.Spec.Terminal, o.Spec.Command = &job.Terminal{}, []string{"sh", "-c", "cd " + o.dir + "; echo x > /dev/shm/x; ipcmk -M 4242; echo $PPID > pid; " + untilGo}
	o.start().until("the job's files", func() bool {
		pid, _ := os.ReadFile(o.dir + "/pid")
		return len(pid) > 0
	})
	shepherd := strings.TrimSpace(string(must(os.ReadFile(o.dir + "/pid"))))
	segments := func() string {
		return string(must(exec.Command("nsenter", "--ipc", "-t", shepherd, "ipcs", "-m").Output()))
	}
	equal(t, "the segment is there", strings.Contains(segments(), " 4242 "), true)
	gone := watchUnmount(t, "/proc/"+shepherd+"/root/dev/shm")
	o.touch("go")
	o.until("its /dev/shm to go", gone)
	o.until("its segment to go", func() bool { return !strings.Contains(segments(), " 4242 ") })
	equal(t, "phase", o.running().Phase, momapi.Running)
}

func TestSharedMemoryCountsAgainstAJobsMemory(t *testing.T) {
	needRoot(t)
	o := machine(t).job("head -c 100M /dev/zero > /dev/shm/kerf-test-hog")
	t.Cleanup(func() { os.Remove("/dev/shm/kerf-test-hog") })
	o.given(vnode.Slice{CPUs: 1, Mem: 20 << 20}).start().ends(job.ExitOverMemory, "mem exceeded limit 20mb")
}

// inSharedMemory returns a new folder in the host's /dev/shm, which all may write in.
func inSharedMemory(t *testing.T) string {
	dir := must(os.MkdirTemp("/dev/shm", "kerf-test-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	must(0, os.Chmod(dir, 0o777))
	return dir
}

func TestAJobsFoldersInSharedMemoryStayInView(t *testing.T) {
	needRoot(t)
	for _, privateTmp := range []bool{false, true} {
		s, temporary, work := newSite(t), inSharedMemory(t), inSharedMemory(t)
		s.options.Dir = inSharedMemory(t)
		s.up()
		s.confinement(momapi.Confinement{TmpDir: temporary, PrivateTmp: privateTmp})
		must(0, os.Symlink(work, s.dir+"/link"))
		o := s.job("")
		// A script could not run from a /dev/shm that is mounted noexec.
		command("sh", "-c", "cd "+work+" && touch result $TMPDIR/a /dev/shm/own && test -s $PBS_NODEFILE && echo fine")(o)
		o.Spec.WorkDir = s.dir + "/link"
		o.prints("fine")
		equal(t, "the result is on the host", exists(work+"/result"), true)
		equal(t, "left in job_tmpdir", len(must(os.ReadDir(temporary))), 0)
	}
}

func TestAWorkFolderInSharedMemoryGivesNoNewRights(t *testing.T) {
	needRoot(t)
	s, locked := emulated(t), inSharedMemory(t)
	must(0, os.Mkdir(locked+"/inner", 0o755))
	must(0, os.Chmod(locked, 0o700))
	o := s.job("ls -A /dev/shm")
	o.Spec.WorkDir, o.Output = locked+"/inner", s.dir+"/log"
	o.prints("")
}

func TestAJobHasTheSitesLimitsOnSharedMemory(t *testing.T) {
	needRoot(t)
	const file = "/proc/sys/kernel/shmmni"
	tuned := abilities()
	var site sync.WaitGroup
	site.Go(func() {
		runtime.LockOSThread() // the thread's own namespace stands for a host with a changed limit
		must(0, unix.Unshare(unix.CLONE_NEWIPC))
		must(0, os.WriteFile(file, []byte("1234"), 0))
		_, tuned.ipcLimits = tryNamespaces()
	})
	site.Wait()
	equal(t, "only that limit is found", maps.Equal(tuned.ipcLimits, map[string]string{file: "1234\n"}), true)
	full := abilities
	t.Cleanup(func() { abilities = full })
	abilities = func() powers { return tuned }
	emulated(t).job("cat " + file).prints("1234")
}
