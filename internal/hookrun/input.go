package hookrun

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/render"
)

// input returns what the hook is told.
func (c *call) input() (hooks.Input, error) {
	in := hooks.Input{
		Version: hooks.Version, Event: c.Event, Hook: c.hook.Name, Server: c.Server, ConfigFile: c.configFile,
		Requestor: cmp.Or(c.Requestor, "Server"), RequestorHost: c.RequestorHost,
		JobID: c.JobID, FirstHost: c.FirstHost, Argv: c.Argv, Env: map[string]string{},
	}
	if c.Host != nil {
		in.Host, in.Requestor, in.RequestorHost = c.Host.Name, "pbs_mom", c.Host.Name
	}
	for _, variable := range c.Env {
		name, value, _ := strings.Cut(variable, "=")
		in.Env[name] = value
	}
	vnodes, err := c.vnodes()
	if err == nil {
		in.Vnodes, err = byName(vnodes)
	}
	if err == nil {
		in.Jobs, err = byName(c.Jobs)
	}
	if err == nil && c.Event == hooks.ResvSub {
		in.Resv, err = attributes(c.Job)
	} else if err == nil {
		in.Job, err = attributes(c.Job)
	}
	if err == nil {
		in.OldJob, err = attributes(c.OldJob)
	}
	return in, err
}

// attributes goes through the code of "qstat -F json", so that the two cannot differ.
func attributes(list attr.List) (shown hooks.Attributes, err error) {
	err = json.Unmarshal(render.AppendJSON(nil, list), &shown)
	return shown, err
}

func byName(records []attr.Record) (named map[string]hooks.Attributes, err error) {
	named = make(map[string]hooks.Attributes, len(records))
	for _, record := range records {
		if named[record.Name], err = attributes(record.Attrs); err != nil {
			return nil, err
		}
	}
	return named, nil
}

// environment is all that hooks inherit: the daemon's own may hold a token.
func environment() []string {
	env := []string{"LANG=C.UTF-8", "PATH=" + cmp.Or(os.Getenv("PATH"), "/usr/sbin:/usr/bin:/sbin:/bin") + ":" + commandsDir()}
	for _, name := range []string{"HOME", "TZ", "KERF_DIR", "PYTHONPATH"} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func commandsDir() string {
	self, _ := os.Executable()
	return filepath.Dir(self)
}
