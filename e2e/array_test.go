package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// BenchmarkArray times qsub and qdel of the largest array beside those of the smallest,
// and measures what the daemon grows by.
func BenchmarkArray(b *testing.B) {
	for _, indices := range []string{"1-2", "1-1000000"} {
		b.Run(indices, func(b *testing.B) {
			bin, work := binDir(b), publicDir(b)
			timed := func(total *time.Duration, name string, args ...string) string {
				cmd := exec.Command(filepath.Join(bin, name), args...)
				cmd.Dir, cmd.Env, cmd.Stderr = work, environment(bin, work), os.Stderr
				start := time.Now()
				out, err := cmd.Output()
				*total += time.Since(start)
				check(b, err)
				return strings.TrimSpace(string(out))
			}
			var setup, submitting, deleting time.Duration
			check(b, os.WriteFile(filepath.Join(work, "layout.toml"), []byte(plainLayout), 0o644))
			timed(&setup, "kerf", "up", "--detach", "--layout", "layout.toml")
			defer timed(&setup, "kerf", "down")
			timed(&setup, "qstop", "workq")
			before, grown := residentBytes(b, work), 0
			for b.Loop() {
				id := timed(&submitting, "qsub", "-J", indices, "--", "/bin/true")
				if grown == 0 {
					grown = residentBytes(b, work) - before
				}
				timed(&deleting, "qdel", id)
			}
			b.ReportMetric(submitting.Seconds()*1e3/float64(b.N), "qsub-ms")
			b.ReportMetric(deleting.Seconds()*1e3/float64(b.N), "qdel-ms")
			b.ReportMetric(float64(grown)/1e6, "first-MB")
			b.ReportMetric(float64(residentBytes(b, work)-before)/1e6, "all-MB")
		})
	}
}

func residentBytes(tb testing.TB, work string) int {
	text, err := os.ReadFile(filepath.Join(work, "cluster", "kerf.pid"))
	check(tb, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(tb, err)
	daemon, err := procfs.NewProc(pid)
	check(tb, err)
	stat, err := daemon.Stat()
	check(tb, err)
	return stat.ResidentMemory()
}
