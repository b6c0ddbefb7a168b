package accounting

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Run is one run of a job or of an array's element, from an E or R record, or a reservation's time, from an F record.
// Its strings share the memory of many records, so clone those that you keep.
type Run struct {
	ID                            string
	User, Group, Account, Project string
	Queue                         string
	Requeued                      bool  // the job was not over with it
	Submitted, Eligible           int64 // Eligible is 0 if the log does not say
	Start, End                    int64
	Seconds                       int64 // of running, without time suspended or in hooks
	Walltime                      int64 // that it asked for, or 0
	Select, Place                 string
	CPUs, GPUs, Mem               int64      // that it asked for, in all
	Held                          job.Amount // what it kept from others; what it asked for, if the log does not say
	Reservation                   bool
	ChargedTo                     string // the reservation that is charged for it, which may be itself
	GPUPercent                    int64  // -1 without a reading
}

// Prepaid reports whether a job's reservation is charged in its place.
func (r *Run) Prepaid() bool { return r.ChargedTo != "" && !r.Reservation }

// ReadRuns is Read for the runs that are over. Jobs that never ran, arrays as a whole, and reservations that were not
// charged are left out.
// Records are parsed on all cores, and each is called with them in order.
func ReadRuns(path string, from int64, each func(*Run) error) (damaged int64, err error) {
	damage, err := readRuns(readAny, path, from, each)
	return damage.Lines, err
}

// ReadOwnRuns is ReadRuns in the way of ReadOwn.
func ReadOwnRuns(dir string, from int64, each func(*Run) error) (Damage, error) {
	return readRuns(ReadOwn, dir, from, each)
}

func readRuns(read reader, path string, from int64, each func(*Run) error) (damage Damage, err error) {
	batches := make(chan *runBatch, 2*runtime.GOMAXPROCS(0))
	var abandoned atomic.Bool
	var damaged int64
	var readErr error
	go func() {
		defer close(batches)
		damage, readErr = readBatches(read, path, from, &abandoned, batches)
	}()
	for batch := range batches {
		batch.parsed.Wait()
		damaged += batch.damaged
		for i := 0; i < len(batch.runs) && err == nil; i++ {
			err = each(&batch.runs[i])
		}
		abandoned.Store(err != nil)
	}
	damage.Lines += damaged
	return damage, cmp.Or(err, readErr)
}

// batchBytes of records are worth a goroutine.
const batchBytes = 256 << 10

type runBatch struct {
	lines   strings.Builder // each is a kind, an id, a semicolon and the text
	parsed  sync.WaitGroup
	runs    []Run
	damaged int64
}

func readBatches(read reader, path string, from int64, abandoned *atomic.Bool, batches chan<- *runBatch) (Damage, error) {
	batch := &runBatch{}
	send := func() {
		batch.parsed.Go(batch.parse)
		batches <- batch
		batch = &runBatch{}
	}
	defer send()
	return read(path, from, func(entry *Entry) error {
		if abandoned.Load() {
			return context.Canceled
		}
		if entry.Kind != Ended && entry.Kind != Rerun && entry.Kind != Finished || bytes.Contains(entry.Job, []byte("[]")) {
			return nil
		}
		if batch.lines.Len()+len(entry.Text) > batchBytes {
			send()
		}
		if batch.lines.Len() == 0 {
			batch.lines.Grow(batchBytes + 1024)
		}
		for _, part := range [][]byte{{entry.Kind}, entry.Job, {';'}, entry.Text, {'\n'}} {
			batch.lines.Write(part)
		}
		return nil
	})
}

func (b *runBatch) parse() {
	b.runs = make([]Run, 0, strings.Count(b.lines.String(), "\n"))
	for line := range strings.Lines(b.lines.String()) {
		id, text := cut(line[1:len(line)-1], ';')
		run := Run{ID: id, Requeued: line[0] == Rerun, Reservation: line[0] == Finished, Seconds: -1, GPUPercent: -1}
		if run.parse(text) != nil {
			b.damaged++
		} else if run.Start != 0 && (!run.Reservation || run.ChargedTo != "") {
			b.runs = append(b.runs, run)
		}
	}
}

func (r *Run) parse(text string) (err error) {
	for name, value := range Fields(text) {
		if err := r.set(name, value); err != nil {
			return err
		}
	}
	if r.Start != 0 && (r.End < r.Start && r.Seconds < 0 || r.End == 0 || r.User == "") {
		return fmt.Errorf("the record of %s is cut short", r.ID)
	}
	if r.Seconds < 0 {
		r.Seconds = r.End - r.Start
	}
	r.Start = min(r.Start, r.End) // the clock was set back
	r.Held = cmp.Or(r.Held, job.Amount{CPUs: r.CPUs, GPUs: r.GPUs, Mem: r.Mem})
	return nil
}

func (r *Run) set(name, value string) (err error) {
	switch name {
	case "user":
		r.User = value
	case "group":
		r.Group = value
	case "account":
		r.Account = value
	case "project":
		r.Project = value
	case "queue":
		r.Queue = value
	case "Resource_List.select":
		r.Select = value
	case "Resource_List.place":
		r.Place = value
	case "ctime":
		r.Submitted, err = count(value)
	case "etime":
		r.Eligible, err = count(value)
	case "start":
		r.Start, err = count(value)
	case "end":
		r.End, err = count(value)
	case "Resource_List.ncpus":
		r.CPUs, err = count(value)
	case "Resource_List.ngpus":
		r.GPUs, err = count(value)
	case "resources_used.gpupercent":
		r.GPUPercent, err = count(value)
	case "Resource_List.walltime":
		r.Walltime, err = seconds(value)
	case "resources_used.walltime":
		r.Seconds, err = seconds(value)
	case "Resource_List.mem":
		r.Mem, err = size(value)
	case "resources_held.ncpus":
		r.Held.CPUs, err = count(value)
	case "resources_held.ngpus":
		r.Held.GPUs, err = count(value)
	case "resources_held.mem":
		r.Held.Mem, err = size(value)
	case "charged_to":
		r.ChargedTo = value
	}
	return err
}

func count(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 62)
	return int64(n), err
}

// seconds and size read the forms that logs have by themselves: the general parsers would double the time of a report.
func seconds(text string) (int64, error) {
	hours, rest := cut(text, ':')
	minutes, secs := cut(rest, ':')
	h, errH := strconv.ParseUint(hours, 10, 19)
	m, errM := strconv.ParseUint(minutes, 10, 19)
	s, errS := strconv.ParseUint(secs, 10, 19)
	if errH == nil && errM == nil && errS == nil {
		return int64(h*3600 + m*60 + s), nil
	}
	duration, err := selectspec.ParseDuration(text)
	return int64(duration), err
}

func size(text string) (int64, error) {
	for i, unit := range []string{"kb", "mb", "gb"} {
		if number, has := strings.CutSuffix(text, unit); has {
			if n, err := strconv.ParseUint(number, 10, 32); err == nil {
				return int64(n) << (10 * (i + 1)), nil
			}
		}
	}
	parsed, err := selectspec.ParseSize(text)
	return parsed.Bytes, err
}
