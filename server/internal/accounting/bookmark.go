package accounting

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const bookmarkVersion = 1

// bookmark says that the record with Serial ends at Offset in the file of Day.
type bookmark struct {
	Version int    `json:"version"`
	Day     string `json:"day"`
	Offset  int64  `json:"offset"`
	Serial  uint64 `json:"serial"`
	Sum     uint32 `json:"sum,omitempty"` // release 0.1.0 wrote none
}

func (b bookmark) sum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendln(nil, b.Version, b.Day, b.Offset, b.Serial))
}

func bookmarkPath(dir string) string { return filepath.Join(ledgerDir(dir), "bookmark") }

// Exists reports whether Kerf has written logs in dir.
func Exists(dir string) bool { return !durable.Missing(bookmarkPath(dir)) }

// saveAtEnd makes the day's file durable, and then the bookmark at its end.
func (b *bookmark) saveAtEnd(dir string, day *os.File) error {
	info, err := day.Stat()
	if err = errors.Join(err, day.Sync()); err != nil {
		return err
	}
	b.Version, b.Offset = bookmarkVersion, info.Size()
	b.Sum = b.sum()
	text, err := json.Marshal(b)
	if err != nil {
		return err
	}
	path := bookmarkPath(dir)
	if err := os.WriteFile(path+".new", text, fileMode); err != nil {
		return err
	}
	if err := syncPath(path + ".new"); err != nil {
		return err
	}
	return errors.Join(os.Rename(path+".new", path), syncPath(filepath.Dir(path)))
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// loadBookmark returns the zero value if there is none. A damaged one is a harmless fault, since the logs can be searched.
func loadBookmark(dir string) (at bookmark, err error) {
	path := bookmarkPath(dir)
	text, err := os.ReadFile(path)
	if err != nil && durable.Missing(path) {
		return at, nil
	} else if err != nil {
		return at, durable.Unreadable(path, err)
	}
	err = json.Unmarshal(text, &at)
	wrongSum := at.Sum != 0 && at.Sum != at.sum()
	switch {
	case err != nil || at.Version <= bookmarkVersion:
	case wrongSum:
		return at, durable.NewerOrDamaged(path, at.Version, bookmarkVersion)
	default:
		return at, durable.Newer(path, at.Version, bookmarkVersion)
	}
	_, badDay := time.Parse(dayLayout, at.Day)
	if err != nil || badDay != nil || at.Version != bookmarkVersion || wrongSum {
		return bookmark{}, &durable.Fault{Path: path, What: "is damaged", Fix: "none is needed, since the server can do without it", Harmless: true}
	}
	return at, nil
}

// isCut reports whether the bookmark's day has less than it had. A past day that is gone has been archived by the site.
func (b bookmark) isCut(dir string) bool {
	if b.Offset == 0 {
		return false
	}
	path := filepath.Join(dir, b.Day)
	if durable.Missing(path) {
		return durable.Missing(path+".gz") && b.Day == time.Now().Format(dayLayout)
	}
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() < b.Offset
}

// noteCut records that the bookmark's day has lost records, and drops a last line that is no longer whole.
func (b bookmark) noteCut(dir string) error {
	if err := durable.WriteFile(lossPath(dir, b.Day), nil); err != nil {
		return err
	}
	path := filepath.Join(dir, b.Day)
	if durable.Missing(path) {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return durable.Unreadable(path, err)
	}
	return os.Truncate(path, int64(bytes.LastIndexByte(text, '\n')+1))
}

// recoverEnd finds the last whole record after a bookmark, and cuts off what a crash left after that.
func recoverEnd(dir string, at bookmark) (bookmark, error) {
	path := filepath.Join(dir, at.Day)
	if durable.Missing(path) {
		return at, nil // the site has archived it
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return at, durable.Unreadable(path, err)
	}
	defer file.Close()
	if _, err := file.Seek(at.Offset, io.SeekStart); err != nil {
		return at, err
	}
	for lines := bufio.NewReaderSize(file, 1<<20); ; {
		line, err := lines.ReadBytes('\n')
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return at, durable.Unreadable(path, err)
		case len(line) == 0:
			return at, file.Sync()
		case err != nil || bytes.IndexByte(line, 0) >= 0: // a power cut can leave zeros
			return at, errors.Join(file.Truncate(at.Offset), file.Sync())
		}
		at.Serial++
		at.Offset += int64(len(line))
	}
}

// openLines opens a file for appending, and ends a last line that lacks its end.
func openLines(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	last := []byte{'\n'}
	size, err := file.Seek(0, io.SeekEnd)
	if size > 0 {
		_, err = file.ReadAt(last, size-1)
	}
	if err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
