package accounting

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
)

// Repaired says what a repair did with one day's file.
type Repaired struct {
	Path     string
	Original string // where the old file is kept; "" if there was none
	Kept     int    // lines that were whole
	Added    int    // lines that were taken from a backup
}

// Repair rewrites each damaged day of a stopped server with its whole lines, and those that only other folders of logs have.
// It also adds to the days of earlier repairs, while their originals are kept. It leaves alone a file that it cannot read.
func Repair(dir string, others []string) (done []Repaired, err error) {
	rewrite := func(d draft) error {
		repaired, err := d.replace(dir)
		if err == nil {
			done = append(done, repaired)
		}
		return err
	}
	faulty := map[string]bool{}
	for _, fault := range Check(dir) {
		day := strings.TrimSuffix(fault.Path, ".gz")
		named := faulty[day] // a compressed day may be named twice: for its content, and for a loss before
		faulty[day] = true
		if fault.Fix != fix || named {
			continue
		}
		if err := rewrite(draftDay(dir, fault.Path, others)); err != nil {
			return done, err
		}
	}
	for _, path := range repairedDays(dir) {
		if faulty[path] {
			continue
		}
		d := draftDay(dir, path, others)
		if len(d.lines) == d.kept {
			continue
		}
		if err := rewrite(d); err != nil {
			return done, err
		}
	}
	return done, nil
}

// repairedDays returns the plain path of each day that has an original beside it.
func repairedDays(dir string) (paths []string) {
	for _, folder := range []string{dir, ledgerDir(dir)} {
		entries, _ := os.ReadDir(folder) // Check tells of a folder that cannot be read
		for _, entry := range entries {
			name, _, isOriginal := strings.Cut(entry.Name(), durable.AsideMark)
			day := strings.TrimSuffix(name, ".gz")
			if _, err := time.Parse(dayLayout, day); err == nil && isOriginal {
				paths = append(paths, filepath.Join(folder, day))
			}
		}
	}
	return slices.Compact(paths)
}

// dayKind is how the lines of a log or of the ledger are told apart.
type dayKind struct {
	folder func(dir string) string
	whole  func(line []byte) bool
	key    func(line []byte) []byte // the same for two copies of one line
}

var (
	logDay    = dayKind{filepath.Clean, func(line []byte) bool { return new(Entry).parse(line) }, head}
	ledgerDay = dayKind{ledgerDir, isInterval, func(line []byte) []byte { return line }}
)

// lines returns what is whole of a day, and passes over the rest.
func (k dayKind) lines(path string) (lines [][]byte) {
	_ = new(Damage).read(path, true, func(line []byte) error {
		if k.whole(line) {
			lines = append(lines, bytes.Clone(line))
		}
		return nil
	})
	return lines
}

// merge adds the lines that only another copy has, each after the line that it follows there.
func (k dayKind) merge(own, other [][]byte) (lines [][]byte) {
	places := map[string][]int{}
	for i, line := range own {
		key := string(k.key(line))
		places[key] = append(places[key], i)
	}
	next := 0
	for _, line := range other {
		key := string(k.key(line))
		if len(places[key]) == 0 {
			lines = append(lines, line)
			continue
		}
		end := max(next, places[key][0]+1)
		lines = append(lines, own[next:end]...)
		next, places[key] = end, places[key][1:]
	}
	return append(lines, own[next:]...)
}

// draft is what a repair would make of one day.
type draft struct {
	path  string // of the day's file as it is, which may be compressed or missing
	lines [][]byte
	kept  int // how many of them that file has
}

func draftDay(dir, path string, others []string) draft {
	// A plain file would hide the compressed one, and all that only it has.
	if durable.Missing(path) && !durable.Missing(path+".gz") {
		path += ".gz"
	}
	kind, day := logDay, dayFile{path: path}.day()
	if filepath.Dir(path) == ledgerDir(dir) {
		kind = ledgerDay
	}
	d := draft{path: path, lines: kind.lines(path)}
	d.kept = len(d.lines)
	for _, other := range others {
		for _, name := range []string{day, day + ".gz"} {
			d.lines = kind.merge(d.lines, kind.lines(filepath.Join(kind.folder(other), name)))
		}
	}
	if len(d.lines) > d.kept { // both kinds of lines begin with their time
		slices.SortStableFunc(d.lines, func(a, b []byte) int {
			return bytes.Compare(a[:min(len(a), len(timeLayout))], b[:min(len(b), len(timeLayout))])
		})
	}
	return d
}

// replace writes the day as a plain file, and keeps the original.
func (d draft) replace(dir string) (Repaired, error) {
	path, lines := d.path, d.lines
	day, inLedger := dayFile{path: path}.day(), filepath.Dir(path) == ledgerDir(dir)
	done := Repaired{Path: strings.TrimSuffix(path, ".gz"), Kept: d.kept, Added: len(lines) - d.kept}
	if at, err := loadBookmark(dir); err == nil && at.Day == day && !inLedger {
		if err := os.Remove(bookmarkPath(dir)); err != nil { // its offset will mean nothing
			return done, err
		}
	}
	if !durable.Missing(path) {
		done.Original = durable.AsideName(path)
		if err := os.Link(path, done.Original); err != nil {
			return done, err
		}
	}
	var unwanted []string
	if len(lines) > 0 {
		if err := writeLines(done.Path, lines); err != nil {
			return done, err
		}
	}
	if len(lines) == 0 || strings.HasSuffix(path, ".gz") {
		unwanted = append(unwanted, path)
	}
	if !inLedger {
		unwanted = append(unwanted, lossPath(dir, day))
	}
	var err error
	for _, path := range unwanted {
		err = cmp.Or(err, os.RemoveAll(path))
	}
	return done, err
}

func writeLines(path string, lines [][]byte) error {
	err := durable.Write(path, func(w io.Writer) error {
		for _, line := range lines {
			if _, err := w.Write(append(line, '\n')); err != nil {
				return err
			}
		}
		return nil
	})
	return errors.Join(err, os.Chmod(path, fileMode))
}
