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
// It leaves alone a file that it cannot read.
func Repair(dir string, others []string) (done []Repaired, err error) {
	for _, fault := range Check(dir) {
		if fault.Fix != fix {
			continue
		}
		repaired, err := repairDay(dir, fault.Path, others)
		if err != nil {
			return done, err
		}
		done = append(done, repaired)
	}
	return done, nil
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

func repairDay(dir, path string, others []string) (Repaired, error) {
	kind, day := logDay, dayFile{path: path}.day()
	inLedger := filepath.Dir(path) == ledgerDir(dir)
	if inLedger {
		kind = ledgerDay
	}
	done := Repaired{Path: filepath.Join(kind.folder(dir), day)}
	lines := kind.lines(path)
	done.Kept = len(lines)
	for _, other := range others {
		for _, name := range []string{day, day + ".gz"} {
			lines = kind.merge(lines, kind.lines(filepath.Join(kind.folder(other), name)))
		}
	}
	done.Added = len(lines) - done.Kept
	if done.Added > 0 { // both kinds of lines begin with their time
		slices.SortStableFunc(lines, func(a, b []byte) int {
			return bytes.Compare(a[:min(len(a), len(timeLayout))], b[:min(len(b), len(timeLayout))])
		})
	}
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
