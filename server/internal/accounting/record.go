// Package accounting writes and reads PBS's accounting logs, and Kerf's ledger of GPU time.
package accounting

import (
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// The kinds of records.
const (
	Queued  = 'Q'
	Started = 'S'
	Ended   = 'E'
	Deleted = 'D' // at someone's request
	Aborted = 'A' // by the server
	Rerun   = 'R' // a run is over, and the job waits for another
)

// The kinds of records about reservations.
const (
	Requested = 'U'
	Confirmed = 'Y'
	Begun     = 'B'
	Cancelled = 'k'
	Finished  = 'F' // one that had begun is over
)

func isReservation(kind byte) bool {
	return kind == Requested || kind == Confirmed || kind == Begun || kind == Cancelled || kind == Finished
}

const (
	dayLayout  = "20060102"
	timeLayout = "01/02/2006 15:04:05"
)

// Record is one line of the log.
type Record struct {
	Serial uint64 // counts from 1, and is the same whenever the record is replayed
	Time   int64
	Kind   byte
	// Job has the Run that started or is over, with what it used, in S, E and R records.
	// A reservation is given as a job whose Queue is its id, and whose Run is its time.
	Job       *job.Job
	Requestor string // user@host, in D
	Text      string // the cause, in any kind
	Charged   bool   // of a reservation: it is counted in place of its jobs
}

// line builds a record's text.
type line []byte

func (r *Record) appendTo(buf []byte) []byte {
	j := r.Job
	l := line(time.Unix(r.Time, 0).AppendFormat(buf, timeLayout))
	l = append(l, ';', r.Kind, ';')
	if isReservation(r.Kind) {
		l = append(l, j.Queue...)
	} else {
		l = append(l, j.ID.String()...)
	}
	l = append(l, '.')
	l = appendEscaped(l, j.Spec.Server, false)
	l = append(l, ';')
	l.text("requestor", r.Requestor)
	l.text("user", j.Spec.User)
	switch r.Kind {
	case Queued, Started, Ended, Rerun:
		l.job(r)
	case Confirmed, Begun, Finished:
		l.reservation(r)
	}
	l.text("comment", r.Text)
	if l[len(l)-1] == ' ' {
		l = l[:len(l)-1]
	}
	return append(l, '\n')
}

func (l *line) payers(spec *job.Spec) {
	l.text("group", spec.Group)
	if spec.Account != "" {
		*l = append(appendEscaped(append(*l, `account="`...), spec.Account, false), `" `...)
	}
	l.text("project", cmp.Or(spec.Project, job.DefaultProject))
}

func (l *line) reservation(r *Record) {
	j, run := r.Job, r.Job.Run
	l.text("owner", j.Spec.User+"@"+j.Spec.Host)
	l.payers(j.Spec)
	l.text("name", j.Name)
	l.text("queue", j.Queue)
	l.number("ctime", j.Created)
	seconds := run.Walltime
	if r.Kind == Finished {
		seconds = run.Used.Walltime
	}
	l.number("start", run.Started)
	l.number("end", run.Started+seconds)
	l.number("duration", seconds)
	l.spec("nodes", run.ExecVnode)
	l.resources(j.Spec.Resources)
	l.held(j)
	if r.Charged {
		l.text("charged_to", j.Queue)
	}
}

func (l *line) job(r *Record) {
	j, spec := r.Job, r.Job.Spec
	l.payers(spec)
	l.text("jobname", j.Name)
	l.text("queue", j.Queue)
	l.number("ctime", j.Created)
	l.number("qtime", j.Created)
	l.number("etime", j.Eligible)
	if j.Array != nil {
		l.text("array_indices", j.Array.Submitted)
	}
	run := j.Run
	switch {
	case r.Kind == Queued:
	case run != nil:
		l.number("start", run.Started)
		l.spec("exec_host", run.ExecHost)
		l.spec("exec_vnode", run.ExecVnode)
	default:
		l.number("start", 0)
	}
	l.resources(spec.Resources)
	if r.Kind == Queued {
		return
	}
	if run != nil {
		l.held(j)
	}
	if spec.Holding.Prepaid {
		l.text("charged_to", j.Queue)
	}
	if r.Kind == Started {
		l.assigned(j)
	} else {
		l.end(r)
	}
}

func (l *line) held(j *job.Job) {
	for _, resource := range j.Spec.HeldResources(j.Held()) {
		*l = append(*l, "resources_held."...)
		l.field(resource.Name, resource.Value.String(), false)
	}
}

func (l *line) resources(resources selectspec.Resources) {
	for _, resource := range resources {
		*l = append(*l, "Resource_List."...)
		if resource.Name == "select" || resource.Name == "place" || resource.Name == "nodes" {
			l.spec(resource.Name, resource.Value.String())
		} else {
			l.field(resource.Name, resource.Value.String(), false)
		}
	}
}

func (l *line) assigned(j *job.Job) {
	if mem := j.Counts("mem"); mem > 0 {
		l.size("resource_assigned.mem", mem)
	}
	l.number("resource_assigned.ncpus", j.Counts("ncpus"))
	if gpus := j.Counts("ngpus"); gpus > 0 {
		l.number("resource_assigned.ngpus", gpus)
	}
}

func (l *line) end(r *Record) {
	j := r.Job
	if j.Run != nil {
		l.number("session", j.Run.Session)
	}
	l.number("end", r.Time)
	if r.Kind == Rerun {
		l.number("Exit_status", job.ExitRerun)
	} else if j.End != nil && j.End.Ran {
		l.number("Exit_status", int64(j.End.Status))
	}
	if j.Run != nil {
		l.used(j)
	}
	l.number("run_count", int64(j.RunCount))
}

func (l *line) used(j *job.Job) {
	used := &j.Run.Used
	l.number("resources_used.cpupercent", used.CPUPercent)
	l.text("resources_used.cput", selectspec.Duration(used.CPUMillis/1000).String())
	if used.GPUs > 0 {
		l.number("resources_used.gpu_energy", used.GPUJoules)
		l.size("resources_used.gpu_mem", used.GPUMem)
		l.number("resources_used.gpupercent", used.GPUPercent)
	}
	l.size("resources_used.mem", used.Mem)
	l.number("resources_used.ncpus", j.Counts("ncpus"))
	if gpus := j.Counts("ngpus"); gpus > 0 {
		l.number("resources_used.ngpus", gpus)
	}
	l.size("resources_used.vmem", used.VMem)
	l.text("resources_used.walltime", selectspec.Duration(used.Walltime).String())
}

func (l *line) number(name string, n int64) {
	*l = append(strconv.AppendInt(append(append(*l, name...), '='), n, 10), ' ')
}

func (l *line) size(name string, bytes int64) { l.text(name, selectspec.Kilobytes(bytes).String()) }

func (l *line) text(name, value string) {
	if value != "" {
		l.field(name, value, false)
	}
}

// spec adds a value whose own syntax has equals signs.
func (l *line) spec(name, value string) { l.field(name, value, true) }

func (l *line) field(name, value string, keepEquals bool) {
	*l = append(appendEscaped(append(append(*l, name...), '='), value, keepEquals), ' ')
}

// appendEscaped writes as %XX whatever some reader might take for the end of a field or a record.
// Quoting would not do: most sites' scripts split on blanks and semicolons.
func appendEscaped(buf []byte, text string, keepEquals bool) []byte {
	const hex = "0123456789ABCDEF"
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c >= utf8.RuneSelf {
			if r, size := utf8.DecodeRuneInString(text[i:]); size > 1 && unicode.IsPrint(r) {
				buf = append(buf, text[i:i+size]...)
				i += size - 1
				continue
			}
		}
		if c <= ' ' || c > '~' || c == ';' || c == '%' || c == '"' || c == '\'' || c == '\\' || c == '=' && !keepEquals {
			buf = append(buf, '%', hex[c>>4], hex[c&15])
		} else {
			buf = append(buf, c)
		}
	}
	return buf
}

// unescape undoes appendEscaped. A percent sign that begins no escape, as in a log of PBS's, stays.
func unescape(text string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	var plain []byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if code, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(code), i+2
			}
		}
		plain = append(plain, c)
	}
	return string(plain)
}
