package why

import (
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// Adviser tries one change at a time through the server's own checks and the scheduler's own fit.
type Adviser struct {
	job               *job.Job
	waiting, onlyHeld bool
	config            *state.Config
	models            []string // of the cluster's GPUs
	turn              Turn
}

// Turn lends the state for one try. Each may cost as much as a qsub, so the server serves others in between.
type Turn func(try func(st *state.State, now int64))

// change is one option of qalter.
type change struct {
	flag, argument string
	setting        attr.Setting
}

var holdChange = change{"-h", "n", attr.Setting{Name: "Hold_Types", Value: "n"}}

func resource(name, value string) change {
	return change{"-l", name + "=" + value, attr.Setting{Name: "Resource_List", Key: name, Value: value}}
}

func (a Adviser) starts(c change) (would bool) {
	a.turn(func(st *state.State, now int64) {
		altered, err := st.TryAlter(a.job.ID, []attr.Setting{c.setting})
		would = err == nil && st.Scheduler().WouldStart(now, altered)
	})
	return would
}

// tried returns the advice for a change, if it is true.
func (a Adviser) tried(how string, c change) []api.Advice {
	if !a.starts(c) {
		return nil
	}
	return []api.Advice{{Text: "would start now " + how, Qalter: []string{c.flag, c.argument}}}
}

// Advise puts first the changes that leave the job all that it asked for.
func (a Adviser) Advise(turn Turn) []api.Advice {
	a.turn = turn
	if a.onlyHeld {
		return a.tried("once released", holdChange)
	}
	if !a.waiting {
		return nil
	}
	advice := slices.Concat(a.freerPlace(), a.shorterWalltime())
	// The select as typed, so that the advice looks like what the user wrote.
	if typed, err := selectspec.Parse(state.AskedSelect(a.job.Spec), a.config.Catalogue); err == nil {
		advice = slices.Concat(advice, a.otherGPUs(typed))
		for i := range typed[:min(len(typed), mostTerms)] {
			advice = slices.Concat(advice, a.smallerChunks(typed, i), a.fewerChunks(typed, i), a.less(typed, i, "ngpus"),
				a.less(typed, i, "ncpus"), a.less(typed, i, "mem"))
		}
	}
	return append(advice, a.otherQueues()...)
}

// The work of one answer is bounded, whatever the job and the site.
const (
	mostTerms  = 4
	mostQueues = 32
)

// largest returns the greatest number below limit for which a change starts the job, or 0.
func (a Adviser) largest(limit int64, changeTo func(int64) change) int64 {
	fails := func(n int64) bool { return !a.starts(changeTo(n)) }
	// The smallest may be refused where a larger one is not, as under resources_min.
	low := int64(1)
	for ; low < limit && fails(low); low *= 4 {
	}
	if low >= limit {
		return 0
	}
	return low + int64(sort.Search(int(limit-low-1), func(i int) bool { return fails(low + int64(i) + 1) }))
}

func (a Adviser) shorterWalltime() []api.Advice {
	const minute, year = 60, 366 * 24 * 3600
	asked := a.job.Spec.Walltime()
	if asked == 0 {
		asked = year
	}
	longest := a.largest(asked, func(n int64) change { return resource("walltime", selectspec.Duration(n).String()) })
	// The gap shrinks while the user reads and types, so the advice leaves a margin.
	longest -= min(longest/4, 2*minute)
	if longest > 5*minute {
		longest -= longest % minute
	}
	if longest < 5 {
		return nil
	}
	walltime := selectspec.Duration(longest).String()
	return a.tried("with a walltime of "+walltime, resource("walltime", walltime))
}

func (a Adviser) freerPlace() []api.Advice {
	if place := a.job.Spec.Place; a.job.Spec.Select.Chunks() == 1 && place.Sharing <= selectspec.Shared {
		return nil
	}
	return a.tried("with its chunks wherever there is room", resource("place", "free"))
}

func withTerm(typed selectspec.Select, i int, term selectspec.Term) change {
	changed := slices.Clone(typed)
	changed[i] = term
	return resource("select", changed.String())
}

func (a Adviser) otherGPUs(typed selectspec.Select) (advice []api.Advice) {
	if !slices.ContainsFunc(typed, func(t selectspec.Term) bool { return t.Resources.Has("gpu_model") || t.Resources.Has("gpu_mem") }) {
		return nil
	}
	for _, model := range a.models {
		changed := slices.Clone(typed)
		for i, term := range changed {
			if term.Resources.Has("gpu_model") || term.Resources.Has("gpu_mem") {
				changed[i].Resources = term.Resources.Without("gpu_mem").With("gpu_model", selectspec.Label(model))
			}
		}
		advice = append(advice, a.tried("on "+model+" GPUs", resource("select", changed.String()))...)
	}
	return advice
}

// scaled returns a chunk with n of its GPUs, and as large a part of its other amounts.
func scaled(chunk selectspec.Resources, n int64) selectspec.Resources {
	whole := chunk.N("ngpus")
	for _, name := range []string{"ngpus", "ncpus", "mem", "mpiprocs"} {
		if value, named := chunk.Get(name); named && name == "mem" {
			chunk = chunk.With(name, selectspec.SizeOf(value.N/whole*n&^(1<<20-1)).Value())
		} else if named {
			chunk = chunk.With(name, selectspec.Count(max(1, value.N*n/whole)))
		}
	}
	return chunk
}

// smallerChunks keeps the number of GPUs, and lets them lie on more hosts.
func (a Adviser) smallerChunks(typed selectspec.Select, i int) []api.Advice {
	term := typed[i]
	whole := term.Resources.N("ngpus")
	for each := min(whole/2, 64); each >= 1; each-- {
		if whole%each != 0 {
			continue
		}
		split := selectspec.Term{Count: term.Count * int(whole/each), Resources: scaled(term.Resources, each)}
		if advice := a.tried(fmt.Sprintf("as %d chunks of %s", split.Count, plural(each, "GPU")), withTerm(typed, i, split)); advice != nil {
			return advice
		}
	}
	return nil
}

func (a Adviser) fewerChunks(typed selectspec.Select, i int) []api.Advice {
	changeTo := func(n int64) change {
		return withTerm(typed, i, selectspec.Term{Count: int(n), Resources: typed[i].Resources})
	}
	if n := a.largest(int64(typed[i].Count), changeTo); n > 0 {
		return a.tried("with "+plural(n, "chunk"), changeTo(n))
	}
	return nil
}

func (a Adviser) less(typed selectspec.Select, i int, name string) []api.Advice {
	const gb = 1 << 30
	term, unit := typed[i], int64(1)
	if name == "ncpus" && i < len(a.job.Spec.Select) && a.job.Spec.Select[i].FollowsGPUs() {
		// It names none, so the search begins from what it would get.
		term.Resources = term.Resources.With("ncpus", selectspec.Count(a.job.Spec.Holding.Least.CPUs/int64(typed.Chunks())))
	}
	if name == "mem" {
		unit = gb
	}
	changeTo := func(n int64) change {
		changed := term.Resources.With(name, selectspec.Count(n))
		switch name {
		case "ngpus":
			changed = scaled(term.Resources, n)
		case "mem":
			changed = term.Resources.With(name, selectspec.SizeOf(n*gb).Value())
		}
		return withTerm(typed, i, selectspec.Term{Count: term.Count, Resources: changed})
	}
	n := a.largest((term.Resources.N(name)+unit-1)/unit, changeTo)
	if n == 0 {
		return nil
	}
	what := map[string]string{"ngpus": plural(n, "GPU"), "ncpus": plural(n, "core"), "mem": fmt.Sprintf("%dgb of memory", n)}[name]
	if typed.Chunks() > 1 {
		what += " in a chunk"
	}
	return a.tried("with "+what, changeTo(n))
}

func (a Adviser) otherQueues() (advice []api.Advice) {
	queues := a.config.Queues
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(queues)), func(name string) bool {
		// An owner's hosts are not for the taking, even where no ACL says so.
		q := queues[name]
		return name == a.job.Queue || q.Routes() || q.OwnedHosts > 0 || q.Priority > queues[a.job.Queue].Priority
	})
	for _, name := range names[:min(len(names), mostQueues)] {
		how := "in queue " + name
		if queues[name].Preemptible != "" {
			how += ", where it may be preempted"
		}
		advice = append(advice, a.tried(how, change{"-W", "queue=" + name, attr.Setting{Name: "queue", Value: name}})...)
	}
	return advice
}

func plural(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
