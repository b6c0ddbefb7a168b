package accounting

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"strconv"
	"strings"
	"time"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// Entry is a record as it stands in a log. Its bytes are good only until the next is read.
type Entry struct {
	Stamp []byte
	Kind  byte
	Job   []byte
	Text  []byte
}

// Time returns the moment of the record, or 0.
func (e *Entry) Time() int64 {
	moment, err := time.ParseInLocation(timeLayout, string(e.Stamp), time.Local)
	if err != nil {
		return 0
	}
	return moment.Unix()
}

// Read calls each with the records of Kerf's or PBS's logs, oldest first, and returns the number of damaged lines.
// The path is one log, or a folder of them named YYYYMMDD or YYYYMMDD.gz. Days well before from are skipped.
func Read(path string, from int64, each func(*Entry) error) (damaged int64, err error) {
	files := []dayFile{{path: path}}
	if info, err := os.Stat(path); err != nil {
		return 0, err
	} else if info.IsDir() {
		if files, err = dayFiles(path); err != nil {
			return 0, err
		}
		files = files[firstFrom(files, from):]
	}
	var entry Entry
	for _, file := range files {
		err := eachLine(file.path, func(line []byte) error {
			if !entry.parse(line) {
				damaged++
				return nil
			}
			return each(&entry)
		})
		if err != nil {
			return damaged, err
		}
	}
	return damaged, nil
}

func (e *Entry) parse(line []byte) (whole bool) {
	stamp, rest, _ := bytes.Cut(line, []byte(";"))
	if len(stamp) < len(timeLayout) || len(rest) < 2 || rest[1] != ';' {
		return false
	}
	e.Stamp, e.Kind = stamp, rest[0]
	e.Job, e.Text, whole = bytes.Cut(rest[2:], []byte(";"))
	return whole
}

// Fields yields the name and value of each field of a record's text. PBS puts quotes around a value with blanks.
func Fields(text string) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		escapes := strings.Contains(text, "%")
		for rest := text; rest != ""; {
			word, after := cut(rest, ' ')
			name, value := cut(word, '=')
			if value != "" && (value[0] == '"' || value[0] == '\'') {
				if inside, beyond, closed := strings.Cut(rest[len(name)+2:], value[:1]); closed {
					value, after = inside, beyond
				}
			}
			if rest = after; escapes {
				value = unescape(value)
			}
			if len(name) < len(word) && !yield(name, value) {
				return
			}
		}
	}
}

// cut is strings.Cut for one byte, which halves the time of a report.
func cut(text string, separator byte) (before, after string) {
	if i := strings.IndexByte(text, separator); i >= 0 {
		return text[:i], text[i+1:]
	}
	return text, ""
}

// Run is one run of a job or of an array's element, from an E or R record. Its strings share the record's memory.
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
	CPUs, GPUs, Mem               int64 // in all
	GPUPercent                    int64 // -1 without a reading
}

// ReadRuns is Read for the runs that are over. Jobs that never ran, and arrays as a whole, are left out.
// The Run is reused between calls.
func ReadRuns(path string, from int64, each func(*Run) error) (damaged int64, err error) {
	var run Run
	var unreadable int64
	damaged, err = Read(path, from, func(entry *Entry) error {
		if entry.Kind != Ended && entry.Kind != Rerun || bytes.Contains(entry.Job, []byte("[]")) {
			return nil
		}
		run = Run{ID: string(entry.Job), Requeued: entry.Kind == Rerun, Seconds: -1, GPUPercent: -1}
		if run.parse(string(entry.Text)) != nil {
			unreadable++
			return nil
		}
		if run.Start == 0 {
			return nil
		}
		return each(&run)
	})
	return damaged + unreadable, err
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
		var size selectspec.Size
		size, err = selectspec.ParseSize(value)
		r.Mem = size.Bytes
	}
	return err
}

func count(text string) (int64, error) {
	n, err := strconv.ParseUint(text, 10, 62)
	return int64(n), err
}

func seconds(text string) (int64, error) {
	duration, err := selectspec.ParseDuration(text)
	return int64(duration), err
}
