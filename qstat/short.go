package qstat

import (
	"strconv"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/render"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// table is what the two tables of jobs share. As in PBS, one without rows has no header.
type table struct {
	header  string
	columns render.Columns
	server  string
}

func (t *table) begin(buf []byte, page *api.JobPage) []byte {
	t.server = page.Server
	return buf
}

func (t *table) end(buf []byte) []byte { return buf }

// row appends a row whose first cell is the job's id, which is never cut inside its number.
func (t *table) row(buf []byte, id job.ID, cells ...string) []byte {
	buf, t.header = append(buf, t.header...), ""
	number := id.String()
	buf = append(append(buf, number...), '.')
	buf = render.Columns{min(t.columns[0]+len(number)+1, -1)}.Append(buf, t.server)
	return t.columns[1:].Append(append(buf, ' '), cells...)
}

// shortTable is the default listing.
type shortTable struct {
	table
	percent bool
}

func newShortTable(in *invocation) *shortTable {
	t := &shortTable{percent: in.Bool("p")}
	used := "Time Use"
	if t.percent {
		used = " % done "
	}
	t.columns = render.Columns{-17, -16, -16, 9, 1, -16}
	t.header = "Job id            Name             User              " + used + " S Queue\n" +
		"----------------  ---------------- ----------------  -------- - -----\n"
	if in.Bool("w") {
		t.columns = render.Columns{-30, -15, -15, 9, 1, -15}
		t.header = "Job id                         Name            User             " + used + " S Queue\n" +
			"-----------------------------  --------------- ---------------  -------- - ---------------\n"
	}
	return t
}

func (t *shortTable) job(buf []byte, j *job.Job) []byte {
	used := "0"
	if t.percent {
		used = percentDone(j) + " "
	} else if j.Run != nil {
		used = selectspec.Duration(j.Run.Used.CPUMillis / 1000).String()
	}
	return append(t.row(buf, j.ID, j.Name, j.Spec.User, used, j.State.String(), j.Queue), '\n')
}

// percentDone is the part of an array's elements that are over, or of a job's walltime that is used.
func percentDone(j *job.Job) string {
	switch array := j.Array; {
	case j.State.Over():
		return "100"
	case array != nil:
		all := array.All.Len()
		return strconv.Itoa(100 * (all - array.Remaining.Len() - int(array.Queued+array.Running+array.Exiting)) / max(all, 1))
	case j.Run != nil && j.Spec.Walltime() > 0:
		return strconv.FormatInt(min(100*j.Run.Used.Walltime/j.Spec.Walltime(), 100), 10)
	}
	return "--"
}
