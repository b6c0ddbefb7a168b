// Package e2e drives the built commands as a user would. README.md lists what a scenario can say.
package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// scratch holds the built commands and every scenario's folder. Other users can enter it.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "kerf-e2e-"); err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// TestScripts runs each testdata/AREA/NAME.txtar as TestScripts/AREA/NAME.
func TestScripts(t *testing.T) {
	areas, _ := filepath.Glob("testdata/*")
	for _, area := range areas {
		if files, _ := filepath.Glob(area + "/*.txtar"); len(files) > 0 {
			t.Run(filepath.Base(area), func(t *testing.T) { runScripts(t, files...) })
		}
	}
}

func runScripts(t *testing.T, files ...string) {
	bin := binDir(t)
	programs, err := os.ReadDir(bin)
	check(t, err)
	cmds := map[string]command{}
	for _, program := range programs {
		cmds[program.Name()] = runProgram(program.Name())
	}
	for name, cmd := range commands {
		cmds[name] = cmd
	}
	testscript.Run(t, testscript.Params{
		Files:         files,
		Cmds:          cmds,
		WorkdirRoot:   publicDir(t),
		UpdateScripts: os.Getenv("KERF_UPDATE") != "",
		Setup: func(env *testscript.Env) error {
			me, err := user.Current()
			if err != nil {
				return err
			}
			env.Vars = append(env.Vars, environment(bin, env.WorkDir)...)
			env.Vars = append(env.Vars, "USER="+me.Username, "LOGNAME="+me.Username)
			return os.Chmod(env.WorkDir, 0o777|fs.ModeSticky)
		},
		Condition: func(name string) (bool, error) {
			if name == "root" {
				return os.Geteuid() == 0, nil
			}
			return false, fmt.Errorf("unknown condition %q", name)
		},
	})
}

// environment points the commands at a cluster of the test's own, whose jobs do not run the developer's profile.
func environment(bin, work string) []string {
	return []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "KERF_DIR=" + filepath.Join(work, "cluster"), "HOME=" + work, "TZ=UTC", "TERM=dumb"}
}

func publicDir(tb testing.TB) string {
	dir, err := os.MkdirTemp(scratch, "")
	check(tb, err)
	check(tb, os.Chmod(dir, 0o755))
	return dir
}

// binDir returns the folder of the commands: KERF_BIN, or else one build that all tests share.
func binDir(tb testing.TB) string {
	dir, err := build()
	check(tb, err)
	return dir
}

var build = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("KERF_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	// The cache of "go test" notices a change only in files that the test has looked at.
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != ".." && entry.IsDir() && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		_, _ = os.Stat(path)
		return nil
	})
	if err != nil {
		return "", err
	}
	dir := filepath.Join(scratch, "bin")
	if out, err := exec.Command("make", "-C", "..", "BIN="+dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("make: %w\n%s", err, out)
	}
	return dir, nil
})

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
