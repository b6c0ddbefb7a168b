package hookrun

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/momapi"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// MaxSource bounds a hook's program and its configuration together.
const MaxSource = 8 << 20

const (
	offlineVnodes = "offline_vnodes"
	maxOrder      = 1000
	maxSeconds    = 365 * 24 * 3600
)

var (
	byteOrderMark = []byte("\xef\xbb\xbf")
	validName     = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)
)

// Events returns the names of all events, sorted.
func Events() []string {
	var names []string
	for _, event := range slices.Sorted(maps.Keys(powers)) {
		names = append(names, string(event))
	}
	return names
}

// OnHost reports whether an event happens on compute hosts rather than on the server.
func OnHost(event hooks.Event) bool { return strings.HasPrefix(string(event), "exec") }

// Check is CheckSettings, and a check of the program if there is one. It may start Python, which takes a while.
func Check(hook momapi.Hook) error {
	if err := CheckSettings(hook); err != nil || len(hook.Source) == 0 {
		return err
	}
	source := cleanText(hook.Source)
	if bytes.HasPrefix(source, []byte("\xff\xfe")) || bytes.HasPrefix(source, []byte("\xfe\xff")) {
		return errors.New("the file is UTF-16; save it as UTF-8")
	}
	switch hook.ContentType {
	case Python:
		if bytes.Contains(source, []byte("class CgroupUtils")) && bytes.Contains(source, []byte("class HookUtils")) {
			return errCgroupHook
		}
		return checkSyntax(&hook, source)
	case Executable:
		if !bytes.HasPrefix(source, []byte("#!")) && !bytes.HasPrefix(source, []byte("\x7fELF")) {
			return errors.New("the file is no program: begin it with a line such as #!/bin/sh, or import a PBS hook as " + Python)
		}
		return nil
	}
	return fmt.Errorf("unknown content type %+q; use %s, %s or %s", hook.ContentType, Python, Executable, Config)
}

var errCgroupHook = errors.New("PBS's cgroup hook is not needed: Kerf itself confines each job to its cores, memory and GPUs, and the two would fight over the same cgroups")

// CheckSettings checks all but the program's text. It is pure and quick. An Alarm or Freq of 0 means the default.
func CheckSettings(hook momapi.Hook) error {
	for _, event := range hook.Events {
		if _, known := powers[hooks.Event(event)]; !known {
			return fmt.Errorf("unknown event %+q%s; Kerf has %s", event, selectspec.Suggest(event, Events()), strings.Join(Events(), ", "))
		}
	}
	switch {
	case !validName.MatchString(hook.Name):
		return fmt.Errorf("%+q cannot name a hook; use up to 128 letters, digits, '_', '.' and '-'", hook.Name)
	case hook.Name == "pbs_cgroups":
		return errCgroupHook
	case hook.Order < 0 || hook.Order > maxOrder:
		return fmt.Errorf("order must be from 1 to %d", maxOrder)
	case hook.Alarm < 0 || hook.Alarm > maxSeconds || hook.Freq < 0 || hook.Freq > maxSeconds:
		return errors.New("alarm and freq must be from 1 second to a year")
	case len(hook.Source)+len(hook.Config) > MaxSource:
		return fmt.Errorf("a hook's program and configuration are over the limit of %d MiB; install the program on the hosts, and import a script that runs it", MaxSource>>20)
	case !slices.Contains([]string{"", "none", offlineVnodes}, hook.FailAction):
		return fmt.Errorf("unknown fail_action %+q; use none or %s", hook.FailAction, offlineVnodes)
	case hook.FailAction == offlineVnodes && len(hook.Events) > 0 && !slices.ContainsFunc(hook.Events, onHost):
		return fmt.Errorf("fail_action=%s needs an execjob or exechost event", offlineVnodes)
	}
	return nil
}

func onHost(event string) bool { return OnHost(hooks.Event(event)) }

const compileOnly = `import sys
try: compile(sys.stdin.buffer.read(), "hook", "exec")
except (SyntaxError, ValueError) as error: sys.exit(str(error).replace("(hook, ", "("))`

func checkSyntax(hook *momapi.Hook, source []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), DefaultAlarm*time.Second)
	defer cancel()
	python := exec.CommandContext(ctx, "python3", "-I", "-S", "-W", "ignore", "-c", compileOnly)
	python.Stdin = bytes.NewReader(source)
	said, err := python.CombinedOutput()
	switch {
	case err == nil:
		return nil
	case len(said) > 0:
		return fmt.Errorf("the hook is not valid Python 3: %s", oneLine(string(said)))
	case slices.ContainsFunc(hook.Events, onHost):
		return nil // the hosts may have the Python that this machine lacks
	}
	return fmt.Errorf("a Python hook needs python3 on the server's PATH: %w", err)
}

// cleanText removes a byte-order mark and Windows line ends, and leaves a binary file as it is.
func cleanText(content []byte) []byte {
	if bytes.IndexByte(content, 0) >= 0 {
		return content
	}
	return bytes.ReplaceAll(bytes.TrimPrefix(content, byteOrderMark), []byte("\r\n"), []byte("\n"))
}
