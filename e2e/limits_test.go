package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// capped is a cluster whose daemon may have 1 GB.
type capped struct {
	t         *testing.T
	bin, work string
}

func startCapped(t *testing.T) capped {
	c := capped{t, binDir(t), publicDir(t)}
	check(t, os.WriteFile(filepath.Join(c.work, "layout.toml"), []byte(plainLayout), 0o644))
	c.must("", "prlimit", fmt.Sprint("--data=", 1<<30), "kerf", "up", "--detach", "--layout", "layout.toml")
	t.Cleanup(func() { c.must("", "kerf", "down") })
	c.must("", "qmgr", "-c", "set server reject_unsatisfiable=False,max_array_size=1000000")
	return c
}

func (c capped) run(input string, argv ...string) (string, error) {
	command := exec.CommandContext(context.WithoutCancel(c.t.Context()), "env", argv...) // which looks in the cluster's PATH
	command.Dir, command.Env, command.Stdin = c.work, environment(c.bin, c.work), strings.NewReader(input)
	out, err := command.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (c capped) must(input string, argv ...string) string {
	c.t.Helper()
	out, err := c.run(input, argv...)
	if err != nil {
		c.t.Fatalf("%.100v: %v: %.500s", argv, err, out)
	}
	return out
}

func numbered(count int, format string) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf(format, i+1)
	}
	return all
}

// The limits on what the server keeps are tested in its package state.
func TestEachLimitOfARequestHoldsAtItsNumber(t *testing.T) {
	c := startCapped(t)
	array := strings.Split(c.must("true", "qsub", "-h", "-J", "1-1000000"), "[")[0]
	directive := func(text string) (string, error) { return c.run("#PBS "+text+"\ntrue", "qsub") }
	with := func(operands []string, argv ...string) (string, error) {
		return c.run("", append(argv, operands...)...)
	}
	for _, test := range []struct {
		refusal string
		limit   int
		try     func(n int) (string, error)
		atLimit string // what the command says then, if it fails
	}{
		{"100,000 chunks", 100_000, func(n int) (string, error) { return directive(fmt.Sprint("-l select=", n)) }, ""},
		{"10,000 terms", 10_000, func(n int) (string, error) { return directive("-l select=1" + strings.Repeat("+1", n-1)) }, ""},
		{"1,000,000 elements", 1_000_000, func(n int) (string, error) { return directive(fmt.Sprint("-h -J 1-", n)) }, ""},
		{"20,000 others", 20_000, func(n int) (string, error) {
			return directive("-W depend=afterany:" + strings.Join(numbered(n, "9%d"), ":"))
		}, "no other job has the id"},
		{"16 MiB", 16 << 20, func(n int) (string, error) { return c.run(strings.Repeat("#", n-1)+"\n", "qsub", "-h") }, ""},
		{"100000 names", 100_000, func(n int) (string, error) {
			return with([]string{"a[00001-50000]", fmt.Sprintf("b[00001-%d]", n-50_000)}, "pbsnodes")
		}, "Unknown node"},
		{"100000 names", 100_000, func(n int) (string, error) { return with(numbered(n, "q%d"), "qstat", "-Q") }, "Unknown queue"},
		{"10000000 elements", 10, func(n int) (string, error) {
			return with(slices.Repeat([]string{array + "[1-1000000]"}, n), "qsig")
		}, "not running"},
		{"once for each job", 1024, func(n int) (string, error) {
			return with(numbered(n, "9%d"), "qmsg", strings.Repeat("x", 64<<10))
		}, "Unknown Job Id"},
		{"10000 users", 10_000, func(n int) (string, error) { return with(nil, "qstat", "-u", strings.Join(numbered(n, "u%d"), ",")) }, ""},
		{"4096 options", 4096, func(n int) (string, error) {
			return c.run("set server "+strings.Join(numbered(n, "max_unfinished_jobs=9%d"), ","), "qmgr")
		}, ""},
	} {
		out, err := test.try(test.limit)
		if (err != nil) != (test.atLimit != "") || !strings.Contains(out, test.atLimit) {
			t.Errorf("at the limit of %s: %v: %.300s", test.refusal, err, out)
		}
		out, err = test.try(test.limit + 1)
		if err == nil || !strings.Contains(out, test.refusal) {
			t.Errorf("past the limit of %s: %v: %.300s", test.refusal, err, out)
		}
	}
	c.must("", append([]string{"qdel"}, numbered(100_001, array+"[%d]")...)...) // which it sends in parts
	c.must("", "qsub", "-W", "block=true", "--", "/bin/true")
}
