package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// site is a folder in which a Go test runs the commands, with a server in "cluster".
// Its user is never root, who can read a file whatever its mode.
type site struct {
	*testing.T
	work  string
	owner *syscall.Credential // nil for the test's own user
	start []string            // starts the server
	views [][]string          // commands that show what it holds
}

func newSite(t *testing.T) *site {
	s := &site{T: t, work: publicDir(t)}
	if os.Geteuid() == 0 {
		daemon, err := user.Lookup("daemon")
		check(t, err)
		uid, _ := strconv.Atoi(daemon.Uid)
		gid, _ := strconv.Atoi(daemon.Gid)
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
		check(t, os.Chown(s.work, uid, gid))
	}
	t.Cleanup(func() {
		running, _ := filepath.Glob(s.path("*", "kerf.pid"))
		for _, pidFile := range running {
			s.run("kerf", "down", "--dir", filepath.Dir(pidFile))
		}
		os.RemoveAll(s.work)
	})
	return s
}

// copy returns another site with the files of a stopped one.
func (s *site) copy(t *testing.T) *site {
	other := newSite(t)
	other.start, other.views = s.start, s.views
	other.must("cp", "-a", s.work+"/.", other.work)
	return other
}

func (s *site) path(names ...string) string { return filepath.Join(s.work, filepath.Join(names...)) }

func (s *site) write(name, text string) { check(s, os.WriteFile(s.path(name), []byte(text), 0o644)) }

// noonZone keeps a test away from midnight, at which the logs turn to a new day.
var noonZone = fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12)

func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.Command("env", args...) // which looks in the command's own PATH
	cmd.Dir, cmd.Env = s.work, append(environment(binDir(s), s.work), "TZ="+noonZone)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// run returns a command's output and, only if it fails, what it complains of.
func (s *site) run(args ...string) (out, complaint string) {
	var stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		complaint = fmt.Sprintf("%v: %v\n%s", args, err, &stderr)
	}
	return string(stdout), complaint
}

func (s *site) must(args ...string) string {
	s.Helper()
	out, complaint := s.run(args...)
	if complaint != "" {
		s.Fatal(out, complaint)
	}
	return out
}

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatal("gave up waiting for", what)
		}
	}
}
