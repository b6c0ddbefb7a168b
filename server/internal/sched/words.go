package sched

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// show returns an amount as a select would give it. Odd sizes are rounded down to a unit that can be read.
func (d dimension) show(n int64) string {
	if d != mem {
		return strconv.FormatInt(n, 10)
	}
	unit := int64(1)
	for n/unit >= 100<<10 {
		unit <<= 10
	}
	return selectspec.SizeOf(n / unit * unit).String()
}

// count returns an amount in words.
func (d dimension) count(n int64) string {
	if d == mem {
		return d.show(n) + " of memory"
	}
	return plural(n, [...]string{gpus: "GPU", cpus: "core"}[d])
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func describeAmount(a amount) string {
	var words []string
	for _, d := range dimensions {
		if n := *a.of(d); n > 0 || d == cpus {
			words = append(words, d.count(n))
		}
	}
	return strings.Join(words, " and ")
}

// describeTime says how far off a moment is. It gives no date, which would depend on the reader's time zone.
func describeTime(now, at int64) string {
	switch {
	case at >= endless:
		return "once jobs with no walltime have ended"
	case at <= now+1:
		return "from now"
	}
	return "in " + selectspec.Duration(at-now).String()
}

func (s *Scheduler) showResource(name string, n int64) string {
	if name == "mem" || name == "vmem" {
		return mem.show(n)
	}
	def, err := s.policy.Catalogue.Find(name)
	if err != nil {
		def.Type = selectspec.Long
	}
	if def.Type == selectspec.Bytes {
		return selectspec.SizeOf(n).String()
	}
	return selectspec.Value{Type: def.Type, N: n}.String()
}

func (s *Scheduler) nameOf(id job.ID) string {
	if s.policy.Discreet {
		return "another job"
	}
	return "job " + id.String()
}

// describeLimit says how a counter that has so much room stops a job.
func (s *Scheduler) describeLimit(c *counter, spec *job.Spec, room int64) string {
	scope, setting := "the server", "max_run"
	if c.queue != "" {
		scope = "queue " + c.queue
	}
	if c.resource != "" {
		setting = "max_run_res." + c.resource
	}
	show := func(n int64) string { return s.showResource(c.resource, n) }
	limit := fmt.Sprintf("%s's limit %s = %s", scope, setting, show(c.max))
	switch c.entity {
	case stock:
		limit = fmt.Sprintf("%s's resources_available.%s = %s", scope, c.resource, show(c.max))
	case 'o':
		limit += " for all jobs"
	default:
		limit += fmt.Sprintf(" for %s %s", map[byte]string{'u': "user", 'g': "group", 'p': "project"}[c.entity], c.name)
	}
	switch need := c.need(spec); {
	case need > c.max:
		return fmt.Sprintf("it needs %s, which is over %s", show(need), limit)
	case need > room && len(c.reserved) > 0:
		return fmt.Sprintf("would exceed %s: %s in use or reserved during its time, %s needed", limit, show(c.max-room), show(need))
	case need > room:
		return fmt.Sprintf("would exceed %s: %s in use, %s needed", limit, show(c.max-room), show(need))
	}
	return fmt.Sprintf("what is left of %s is kept for %s", limit, s.nameOf(job.ID{Seq: c.keptFor.seq, Index: job.Single}))
}
