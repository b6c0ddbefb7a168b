package accounting

import (
	"bytes"
	"hash/maphash"
	"path/filepath"
)

// search tells which records the logs have already, by looking at them, when the bookmark cannot.
type search struct {
	dir string
	// Records up to the serial trusted are known to be written, but for those of the day doubted.
	trusted uint64
	doubted string

	seed  maphash.Seed
	day   string
	heads map[uint64]int // how many lines of day begin alike
}

func newSearch(dir string) *search { return &search{dir: dir, seed: maphash.MakeSeed()} }

// head returns a line's time, kind and job. The rest may differ between releases.
func head(line []byte) []byte {
	var entry Entry
	if !entry.parse(line) {
		return line
	}
	return line[:len(line)-len(entry.Text)]
}

// finds reports whether a record is in the logs. Each line there answers for one record.
func (s *search) finds(record Record, day string) bool {
	if record.Serial <= s.trusted && day != s.doubted {
		return true
	}
	if day != s.day {
		s.load(day)
	}
	key := maphash.Bytes(s.seed, head(record.appendTo(nil)))
	if s.heads[key] == 0 {
		return false
	}
	s.heads[key]--
	return true
}

// load passes over what it cannot read: a record that is written twice is better than one that is lost.
func (s *search) load(day string) {
	s.day, s.heads = day, map[uint64]int{}
	for _, name := range []string{day, day + ".gz"} {
		_ = eachLine(filepath.Join(s.dir, name), func(line []byte, ended bool) error {
			if ended && bytes.IndexByte(line, 0) < 0 {
				s.heads[maphash.Bytes(s.seed, head(line))]++
			}
			return nil
		})
	}
}
