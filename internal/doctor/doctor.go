// Package doctor checks whether a host can do its part in a cluster, and says how to mend what is wrong.
// It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/kerf-hpc/kerf/internal/pki"
)

// Verdict is how a check came out.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Warning Verdict = "warn" // jobs run, but with less than they could have
	Failure Verdict = "fail"
)

// Finding is one thing that a check saw.
type Finding struct {
	Check   string  `json:"check"`
	Verdict Verdict `json:"verdict"`
	Seen    string  `json:"seen"`
	Fix     string  `json:"fix,omitempty"`
}

// Options say what to look at.
type Options struct {
	Dir      string     // the daemon's folder
	Programs string     // the folder of Kerf's programs
	Root     fs.FS      // the host's files
	Users    []string   // to look up, beside the caller
	Token    *pki.Token // of a cluster that the host is yet to join, or nil
	Store    StoreCheck
}

// Examine runs the checks side by side, since several may wait for something that hangs.
func Examine(ctx context.Context, options Options) []Finding {
	h := newHost(options)
	checks := []struct {
		name string
		run  func(context.Context, *report)
	}{
		{"daemon", h.checkDaemon},
		{"folder", h.checkFolder},
		{"store", h.checkStore},
		{"server", h.checkServer},
		{"clock", h.checkClock},
		{"users", h.checkUsers},
		{"cgroups", h.checkCgroups},
		{"driver", h.checkDriver},
		{"programs", h.checkPrograms},
		{"secrets", h.checkSecrets},
	}
	findings := make([][]Finding, len(checks))
	var all sync.WaitGroup
	for i, check := range checks {
		all.Go(func() {
			r := report{check: check.name}
			check.run(ctx, &r)
			findings[i] = r.findings
		})
	}
	all.Wait()
	return slices.Concat(findings...)
}

// report collects the findings of one check.
type report struct {
	check    string
	findings []Finding
}

func (r *report) ok(format string, args ...any) { r.add(OK, fmt.Sprintf(format, args...), "") }
func (r *report) warn(seen, fix string)         { r.add(Warning, seen, fix) }
func (r *report) fail(seen, fix string)         { r.add(Failure, seen, fix) }

func (r *report) add(verdict Verdict, seen, fix string) {
	r.findings = append(r.findings, Finding{r.check, verdict, seen, fix})
}

// otherwise reports that all is well, unless the check has said something else.
func (r *report) otherwise(format string, args ...any) {
	if r.findings == nil {
		r.ok(format, args...)
	}
}
