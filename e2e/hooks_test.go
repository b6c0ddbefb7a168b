package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["hook"] = plain(2, addHook) }

// addHook makes a hook of a file of the scenario's, or else of an example, with settings such as event=queuejob.
func addHook(ts *testscript.TestScript, args []string) {
	path, kind := ts.MkAbs(args[0]), "application/x-executable"
	name, isPython := strings.CutSuffix(args[0], ".py")
	if isPython {
		kind = "application/x-python"
	}
	if _, err := os.Stat(path); err != nil {
		path, err = filepath.Abs(filepath.Join("..", "hooks", "examples", args[0]))
		ts.Check(err)
	}
	ts.Check(run(ts, "qmgr", "-c", "create hook "+name+" "+strings.Join(args[1:], ",")))
	if config := ts.MkAbs(name + ".json"); exists(config) {
		ts.Check(run(ts, "qmgr", "-c", "import hook "+name+" application/x-config default "+config))
	}
	ts.Check(run(ts, "qmgr", "-c", "import hook "+name+" "+kind+" default "+path))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// BenchmarkQsubWithAHook times whole qsubs without and with a small Python rule, in alternating rounds.
func BenchmarkQsubWithAHook(b *testing.B) {
	bin, work := binDir(b), publicDir(b)
	do := func(name string, args ...string) time.Duration {
		command := exec.Command(filepath.Join(bin, name), args...)
		command.Env = append(os.Environ(), environment(bin, work)...)
		start := time.Now()
		if out, err := command.CombinedOutput(); err != nil {
			b.Fatal(name, err, string(out))
		}
		return time.Since(start)
	}
	do("kerf", "up", "--detach", "--layout", "karolina")
	defer do("kerf", "down")
	do("qmgr", "-c", "create hook rule event=queuejob; import hook rule application/x-python default ../hooks/examples/gpu_rule.py")
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, enabled := range []string{"False", "True"} {
			do("qmgr", "-c", "set hook rule enabled="+enabled)
			for range 50 {
				times[enabled] = append(times[enabled], do("qsub", "-h", "-l", "select=1:ngpus=1", "--", "/bin/true"))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for enabled, unit := range map[string]string{"False": "median-ms-without", "True": "median-ms-with"} {
		slices.Sort(times[enabled])
		b.ReportMetric(times[enabled][len(times[enabled])/2].Seconds()*1000, unit)
	}
}
