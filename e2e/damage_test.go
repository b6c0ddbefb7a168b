package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-hpc/kerf/internal/doctor"
)

var damageSeed = flag.Uint64("damage-seed", 1, "chooses where each stored file is damaged or cut")

// harms are what may happen to a file. Each takes its content, and the place of a byte in it that is not zero.
var harms = map[string]func(path string, data []byte, at int) error{
	"damaged": func(path string, data []byte, at int) error {
		// The logs are plain text that a site may edit, so a changed letter is no damage there.
		if at%2 == 0 && !isDayFile(path) {
			data[at] ^= 1 << (at / 2 % 8)
		} else {
			clear(data[at:min(len(data), at+512)])
		}
		return os.WriteFile(path, data, 0o600)
	},
	"truncated":  func(path string, _ []byte, at int) error { return os.Truncate(path, int64(at)) },
	"removed":    func(path string, _ []byte, _ int) error { return os.Remove(path) },
	"unreadable": func(path string, _ []byte, _ int) error { return os.Chmod(path, 0) },
}

func isDayFile(path string) bool {
	return strings.HasPrefix(filepath.Base(filepath.Dir(path)), "accounting") && strings.HasPrefix(filepath.Base(path), "2")
}

// TestEachStoredFileIsHarmed harms the files of a stopped server, one at a time. Kerf must then have everything,
// or else name the file and a way to recover that works. It must never destroy what was whole.
func TestEachStoredFileIsHarmed(t *testing.T) {
	t.Parallel()
	original, want := storeWithJobs(t)
	for _, file := range original.storedFiles() {
		for name := range harms {
			t.Run(strings.ReplaceAll(file, "/", ",")+"/"+name, func(t *testing.T) {
				t.Parallel()
				s := original.copy(t)
				s.survive(file, name, want)
				s.runWaitingJobs()
			})
		}
	}
}

// TestEachFileOfAServersKeysIsHarmed does the same for the files that only a server of several machines has.
func TestEachFileOfAServersKeysIsHarmed(t *testing.T) {
	t.Parallel()
	original, want := storeWithMembers(t)
	for _, file := range []string{"daemon.json", "state/identity.json", "authority.json", "revoked.json"} {
		for name := range harms {
			t.Run(filepath.Base(file)+"/"+name, func(t *testing.T) { // in turn, since they share an address
				s := original.copy(t)
				s.survive(file, name, want)
				s.must("kerf", "mom", "--detach", "--dir", "login")
				s.must("env", "KERF_DIR="+s.path("login"), "qstat", "1")
			})
		}
	}
}

// storeWithJobs returns a stopped cluster with a backup, and its view. The restore makes it write snapshots, so that
// the first jobs and scripts are only in the history, and the last only there and in the journal.
func storeWithJobs(t *testing.T) (*site, string) {
	s := newSite(t)
	s.start = []string{"kerf", "up", "--detach", "--layout", "layout.toml"}
	s.views = [][]string{{"qstat", "-xtf"}, {"qmgr", "-c", "print server"}, {"tracejob", "1"}, {"tracejob", "4"}}
	s.write("layout.toml", plainLayout+"gpus = 2\n")
	submit := func(word string) {
		s.must("qsub", "-W", "block=true", "-S", "/bin/sh", "-k", "n", "-o", "/dev/null", "-j", "oe", "--", "/bin/true")
		s.write("job", "echo "+word+" $WORD >>$HOME/ran\n")
		s.must("qsub", "-h", "-S", "/bin/sh", "-o", "/dev/null", "-j", "oe", "-v", "WORD=kept", "job")
	}
	s.must(s.start...)
	s.must("qmgr", "-c", "create queue night queue_type=execution")
	submit("early")
	s.must("kerf", "backup", "backup")
	s.must("kerf", "restore", "backup")
	s.await("two snapshots", func() bool {
		s.must("qmgr", "-c", "set queue night priority = "+time.Now().Format("5"))
		snapshots, _ := filepath.Glob(s.path("cluster/state/snapshots/*[0-9]"))
		return len(snapshots) == 2
	})
	s.must("qsub", "-h", "-J", "1-2", "--", "/bin/true")
	submit("late")
	s.await("a day in the ledger", func() bool { return strings.Contains(s.must("kerf", "report", "idle"), "no job wants it") })
	return s, s.finish()
}

// storeWithMembers returns a stopped server that has changed its CA and revoked a host, beside a login host.
func storeWithMembers(t *testing.T) (*site, string) {
	s := newSite(t)
	s.start = []string{"kerf", "server", "--detach", "--listen", freeAddress()}
	s.views = [][]string{{"qstat", "-xf"}, {"qmgr", "-c", "print server"}}
	s.must(s.start...)
	for _, host := range []string{"login", "stolen"} {
		s.write("token", s.must("kerf", "token", "login"))
		s.must("kerf", "mom", "--detach", "--dir", host, "--host", host, "--join", "token")
	}
	s.must("kerf", "revoke", "stolen")
	s.must("kerf", "ca", "change")
	s.must("qsub", "-h", "--", "/bin/true")
	s.must("kerf", "down", "--dir", "login")
	return s, s.finish()
}

// finish backs the server up and stops it, and returns its view.
func (s *site) finish() string {
	view, complaints := s.view()
	if complaints != "" {
		s.Fatal(complaints)
	}
	s.must("kerf", "backup", "backup")
	s.must("kerf", "down")
	check(s, os.Truncate(s.path("cluster/state/ballast"), 0)) // it only holds room, and would be slow to copy
	return view
}

// view returns all that users can ask of the store, and what the commands complain of.
func (s *site) view() (view, complaints string) {
	for _, command := range s.views {
		out, complaint := s.run(command...)
		view, complaints = view+out, complaints+complaint
	}
	return view, complaints
}

// contents returns the files of the server's folder that it keeps from one start to the next.
func (s *site) contents() map[string]string {
	files := map[string]string{}
	check(s, fs.WalkDir(os.DirFS(s.path("cluster")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(name, "kerf.") && name != "state/ballast" {
			data, _ := os.ReadFile(s.path("cluster", name)) // one may be unreadable
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func (s *site) storedFiles() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.contents())), func(name string) bool {
		return strings.HasPrefix(name, "spool/") || strings.HasPrefix(name, "before-restore-")
	})
}

// diagnosis returns what "kerf doctor" finds wrong with the store, and whether anything fails by it.
func (s *site) diagnosis() (text string, fails bool) {
	out, _ := s.run("kerf", "doctor", "-F", "json")
	var report struct{ Findings []doctor.Finding }
	check(s, json.Unmarshal([]byte(out), &report))
	for _, finding := range report.Findings {
		if finding.Check == "store" && finding.Verdict != doctor.OK {
			text += finding.Seen + "; " + finding.Fix + "\n"
			fails = fails || finding.Verdict == doctor.Failure
		}
	}
	return text, fails
}

// survive harms a file, and returns once the server runs with everything.
func (s *site) survive(file, harm, want string) {
	path := s.path("cluster", file)
	whole := s.contents()[file]
	random := rand.New(rand.NewPCG(*damageSeed, uint64(crc32.ChecksumIEEE([]byte(filepath.Dir(file)+harm)))))
	at := random.IntN(len(whole))
	for whole[at] == 0 {
		at = random.IntN(len(whole))
	}
	s.Logf("at byte %d of %d", at, len(whole))
	check(s, harms[harm](path, []byte(whole), at))

	before := s.contents()
	diagnosis, _ := s.diagnosis()
	if !maps.Equal(before, s.contents()) {
		s.Fatal("kerf doctor has changed a file")
	}
	if refusal := s.refusal(); refusal != "" {
		s.mustName(file, "the refusal", refusal)
		s.mustName(file, "a second refusal", s.refusal())
		s.mustName(file, "kerf doctor", diagnosis)
		s.mustKeep(before)
		s.follow(refusal, path)
		s.must(s.start...)
	} else if view, complaints := s.view(); view != want || complaints != "" {
		s.mustName(file, "kerf doctor", diagnosis)
		s.mustName(file, "the output", complaints+linesOnlyIn(view, want))
		if held := "job_state = H"; strings.Count(view, held) != strings.Count(want, held) {
			s.Fatal("a waiting job is gone:", view)
		}
	}
	if advice, fails := s.diagnosis(); fails {
		s.mustName(file, "kerf doctor", advice)
		s.follow(advice, path)
		if advice, fails := s.diagnosis(); fails {
			s.Fatal("after the repair:", advice)
		}
	}

	if view, complaints := s.view(); view != want || complaints != "" {
		s.Fatalf("%s%s", complaints, cmp.Diff(want, view))
	}
	if aside, _ := filepath.Glob(path + ".damaged*"); harm == "unreadable" && len(aside) > 0 {
		s.Fatalf("a whole file has been set aside as %s", aside)
	}
}

// refusal starts the server, or returns why it will not.
func (s *site) refusal() string {
	var said bytes.Buffer
	start := s.command(s.start...)
	start.Stderr = &said
	if start.Run() == nil {
		return ""
	}
	return said.String()
}

// mustName wants a file's name in a text or, since nothing may know the name of one that is gone, its folder's.
func (s *site) mustName(file, who, text string) {
	s.Helper()
	path := s.path("cluster", file)
	if _, err := os.Lstat(path); err != nil {
		path = filepath.Dir(path)
	}
	if !strings.Contains(text, path) {
		s.Fatalf("%s does not name %s:\n%s", who, path, text)
	}
}

// mustKeep wants each content still to be there, under any name.
func (s *site) mustKeep(before map[string]string) {
	now := slices.Collect(maps.Values(s.contents()))
	for name, content := range before {
		if name != "daemon.json" && !slices.Contains(now, content) { // that one notes each start
			s.Fatalf("%s has been destroyed", name)
		}
	}
}

// follow does what a message says to do about a file.
func (s *site) follow(advice, path string) {
	s.Log(advice)
	switch {
	case strings.Contains(advice, "chmod u+rw"):
		check(s, os.Chmod(path, 0o600))
	case strings.Contains(advice, "move it away"):
		check(s, os.Rename(path, s.path("moved")))
	case strings.Contains(advice, `"kerf repair`):
		s.must("kerf", "repair", "backup")
	case strings.Contains(advice, `"kerf restore FILE"`):
		s.must("kerf", "restore", "backup")
	default:
		s.Fatal("there is no way to recover in:", advice)
	}
}

// runWaitingJobs shows that the scripts and environments are there, and that numbers go on.
func (s *site) runWaitingJobs() {
	s.must("qrls", "2", "5")
	s.await("the jobs to run", func() bool {
		ran, _ := os.ReadFile(s.path("ran"))
		return bytes.Contains(ran, []byte("early kept\n")) && bytes.Contains(ran, []byte("late kept\n"))
	})
	if id := s.must("qsub", "-h", "--", "/bin/true"); id != "6.head\n" {
		s.Fatal("the next job is", id)
	}
}

func linesOnlyIn(text, other string) (lines string) {
	for line := range strings.Lines(text) {
		if !strings.Contains(other, line) {
			lines += line
		}
	}
	return lines
}
