package qstat

import (
	"cmp"
	"math"
	"runtime/debug"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/render"
)

// view is a way to print jobs, a page at a time.
type view interface {
	begin(buf []byte, page *api.JobPage) []byte
	job(buf []byte, j *job.Job) []byte
	end(buf []byte) []byte
}

// flushAt keeps the output buffer in the processor's cache.
const flushAt = 64 << 10

func (in *invocation) showJobs() error {
	// Little outlives a page, so at the default pace the collector would run all the time.
	debug.SetGCPercent(400)
	out := in.view()
	if in.Bool("T") {
		out = &byStart{view: out}
	}
	onlyElements := in.Bool("J") && in.Bool("t")
	buf, begun := make([]byte, 0, flushAt+4096), false
	var refusals []*api.Error
	for page, err := range client.Jobs(in.conn, in.query()) {
		if err != nil {
			return err // JSON stays unclosed, so that a part cannot pass for the whole
		}
		if !begun {
			buf, begun = out.begin(buf, &page), true
		}
		for _, j := range page.Jobs {
			if onlyElements && !j.ID.IsSubjob() {
				continue
			}
			if buf = out.job(buf, j); len(buf) >= flushAt {
				if buf, err = buf[:0], cmdline.Print(buf); err != nil {
					return err
				}
			}
		}
		refusals = append(refusals, page.Errors...)
	}
	return cmp.Or(cmdline.Print(out.end(buf)), report(refusals))
}

func report(refusals []*api.Error) error {
	for _, refusal := range refusals {
		switch refusal.Code {
		case api.JobFinished:
			refusal.Text = refusal.Subject + " Job has finished, use -x or -H to obtain historical job information"
		case api.UnknownQueue:
			refusal.Text = "Unknown queue destination " + refusal.Subject
		}
	}
	return cmdline.Refusals("qstat", refusals)
}

func (in *invocation) query() api.JobQuery {
	query := api.JobQuery{
		Users:      in.users,
		Finished:   in.Bool("x") || in.Bool("H"),
		Subjobs:    in.Bool("t"),
		ArraysOnly: in.Bool("J"),
	}
	seen := map[string]bool{} // a job named twice would be a repeated key in JSON
	for _, operand := range cmdline.JobIDs(in.operands) {
		if !seen[operand] {
			seen[operand], query.Operands = true, append(query.Operands, operand)
		}
	}
	for _, filter := range [][2]string{{"i", "QHW"}, {"r", "RSE"}, {"H", "FX"}} {
		if in.Bool(filter[0]) {
			query.States += filter[1]
		}
	}
	if in.full {
		query.Detail = api.Full
	} else if in.Bool("s") || in.Bool("T") {
		query.Detail = api.WithReasons
	}
	return query
}

func (in *invocation) view() view {
	switch {
	case in.full:
		return &fullView{listing: in.listing("Jobs", "Job Id: ")}
	case slices.ContainsFunc([]string{"a", "i", "r", "u", "n", "s", "T", "H"}, in.IsSet):
		return newLongTable(in)
	}
	return newShortTable(in)
}

// fullView is qstat -f.
type fullView struct {
	listing    render.Listing
	server     string
	privileged bool
	attrs      attr.List
}

func (v *fullView) begin(buf []byte, page *api.JobPage) []byte {
	v.server, v.privileged = page.Server, page.Privileged
	return v.listing.Begin(buf, page.Server)
}

func (v *fullView) job(buf []byte, j *job.Job) []byte {
	v.attrs = job.Attributes.Show(j, v.attrs[:0])
	if !v.privileged {
		v.attrs = slices.DeleteFunc(v.attrs, func(value attr.Value) bool { return job.Privileged(value.Name) })
	}
	return v.listing.Append(buf, j.ID.On(v.server), v.attrs)
}

func (v *fullView) end(buf []byte) []byte { return v.listing.End(buf) }

// byStart shows the jobs that have started, then those with an estimate, then the rest.
type byStart struct {
	view
	jobs []*job.Job
}

func (v *byStart) job(buf []byte, j *job.Job) []byte {
	v.jobs = append(v.jobs, j)
	return buf
}

func (v *byStart) end(buf []byte) []byte {
	key := func(j *job.Job) int64 {
		if j.State.Active() || j.State == job.Begun {
			return 0
		}
		return cmp.Or(estimatedStart(j), math.MaxInt64)
	}
	slices.SortStableFunc(v.jobs, func(a, b *job.Job) int { return cmp.Compare(key(a), key(b)) })
	for _, j := range v.jobs {
		buf = v.view.job(buf, j)
	}
	return v.view.end(buf)
}

func estimatedStart(j *job.Job) int64 {
	if j.Shown == nil {
		return 0
	}
	return j.Shown.EstimatedStart
}
