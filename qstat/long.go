package qstat

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/render"
)

// none is an empty cell.
const none = "-- "

// longTable is the listing of -a and its like.
type longTable struct {
	table
	wide, hosts, comments, oneLine, estimates, percent bool
	now                                                time.Time
}

func newLongTable(in *invocation) *longTable {
	t := &longTable{
		wide: in.Bool("w"), hosts: in.Bool("n"), comments: in.Bool("s"), oneLine: in.Bool("1"),
		estimates: in.Bool("T"), percent: in.Bool("p"), now: time.Now(),
	}
	t.columns = render.Columns{-15, -8, -8, -10, 6, 3, 3, 6, 5, 1, 5}
	if t.wide {
		t.columns = render.Columns{-30, -15, -15, -15, 8, 4, 5, 6, 5, 1, 5}
	}
	return t
}

func (t *longTable) begin(buf []byte, page *api.JobPage) []byte {
	left, rules := make(render.Columns, len(t.columns)), make([]string, len(t.columns))
	for i, width := range t.columns {
		left[i] = min(width, -width)
		rules[i] = strings.Repeat("-", -left[i])
	}
	line := func(cells ...string) string {
		cells = append(make([]string, len(left)-len(cells)), cells...)
		return strings.TrimRight(string(left.Append(nil, cells...)), " ") + "\n"
	}
	above, last := line("Req'd", "Req'd", "", "Elap"), "Time"
	switch {
	case t.estimates:
		above = line("Est") + line("Req'd", "Req'd", "", "Start")
	case t.percent:
		above, last = line("Req'd", "Req'd", "", "%"), "Done"
	}
	t.header = "\n" + page.Server + ": \n" + above +
		line("Job ID", "Username", "Queue", "Jobname", "SessID", "NDS", "TSK", "Memory", "Time", "S", last) + line(rules...)
	return t.table.begin(buf, page)
}

func (t *longTable) job(buf []byte, j *job.Job) []byte {
	session, asked, last, hosts := none, none, none, ""
	if j.Spec.Walltime() > 0 {
		asked = hoursAndMinutes(j.Spec.Walltime())
	}
	if j.Run != nil {
		last, hosts = hoursAndMinutes(j.Run.Used.Walltime), j.Run.ExecHost
		if j.Run.Session != 0 {
			session = strconv.FormatInt(j.Run.Session, 10)
		}
	}
	switch {
	case t.estimates:
		last = t.startTime(estimatedStart(j))
	case t.percent:
		last = percentDone(j)
	}
	resource := func(name string) string { return cmp.Or(j.Spec.Resources.Text(name), none) }
	buf = t.row(buf, j.ID, j.Spec.User, j.Queue, j.Name, session, resource("nodect"), resource("ncpus"), resource("mem"), asked, j.State.String(), last)
	if t.hosts {
		buf = t.appendNote(buf, t.foldHosts(hosts))
	}
	if t.comments {
		buf = t.appendNote(buf, t.cutComment(render.Safe(j.Comment)))
	}
	return append(buf, '\n')
}

const noteIndent, noteWidth = "\n   ", 73

func (t *longTable) appendNote(buf []byte, note string) []byte {
	before := noteIndent
	if t.oneLine {
		before = " "
	}
	return append(append(buf, before...), cmp.Or(note, " "+none)...)
}

func (t *longTable) foldHosts(hosts string) string {
	if t.oneLine || t.wide {
		return hosts
	}
	var folded strings.Builder
	column := 0
	for part := range strings.SplitAfterSeq(hosts, "+") {
		if column += len(part); column > noteWidth && column > len(part) {
			folded.WriteString(noteIndent)
			column = len(part)
		}
		folded.WriteString(part)
	}
	return folded.String()
}

func (t *longTable) cutComment(comment string) string {
	if t.wide || render.Prefix(comment, noteWidth) == comment {
		return comment
	}
	return render.Prefix(comment, noteWidth-3) + "..."
}

// hoursAndMinutes fits five characters for as long as the hours do.
func hoursAndMinutes(seconds int64) string {
	text := fmt.Sprintf("%02d:%02d", seconds/3600, seconds/60%60)
	return text[:max(5, strings.IndexByte(text, ':'))]
}

// startTime is the less exact the further off it lies, so that it fits its column.
func (t *longTable) startTime(unix int64) string {
	at := time.Unix(unix, 0)
	switch {
	case unix == 0:
		return "--"
	case t.wide:
		return render.Moment(at, t.now)
	case at.Format(time.DateOnly) == t.now.Format(time.DateOnly):
		return at.Format("15:04")
	case at.Before(t.now.AddDate(0, 0, 6)):
		return at.Format("Mon")[:2] + at.Format(" 15")
	case at.Year() == t.now.Year():
		return at.Format("Jan")
	}
	return at.Format("2006")
}
