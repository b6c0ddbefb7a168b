package accounting

import (
	"bytes"
	"cmp"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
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
	damage, err := readAny(path, from, each)
	return damage.Lines, err
}

// reader is a way to read logs.
type reader func(path string, from int64, each func(*Entry) error) (Damage, error)

func readAny(path string, from int64, each func(*Entry) error) (damage Damage, err error) {
	files := []dayFile{{path: path}}
	if info, err := os.Stat(path); err != nil {
		return damage, err
	} else if info.IsDir() {
		if files, err = dayFiles(path); err != nil {
			return damage, err
		}
		files = files[firstFrom(files, from):]
	}
	for _, file := range files {
		if err := cmp.Or(damage.read(file.path, false, entries(each)), damage.unread); err != nil {
			return damage, err
		}
	}
	return damage, nil
}

// ReadOwn is Read for this server's folder of logs. It goes on past any damage, and returns only the errors of each.
func ReadOwn(dir string, from int64, each func(*Entry) error) (damage Damage, err error) {
	files, err := dayFiles(dir)
	if err != nil {
		damage.Faults = append(damage.Faults, durable.Unreadable(dir, err))
	}
	files = files[firstFrom(files, from):]
	for _, file := range files {
		if err := damage.read(file.path, true, entries(each)); err != nil {
			return damage, err
		}
	}
	damage.addLosses(dir, files, from)
	return damage, nil
}

// entries makes a reader of lines out of one of records.
func entries(each func(*Entry) error) func(line []byte) error {
	var entry Entry
	return func(line []byte) error {
		if !entry.parse(line) {
			return errLine
		}
		return each(&entry)
	}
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
