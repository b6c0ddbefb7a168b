package accounting

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const bookmarkVersion = 1

// bookmark says that the record with Serial ends at Offset in the file of Day.
type bookmark struct {
	Version int    `json:"version"`
	Day     string `json:"day"`
	Offset  int64  `json:"offset"`
	Serial  uint64 `json:"serial"`
}

func bookmarkPath(dir string) string { return filepath.Join(ledgerDir(dir), "bookmark") }

// saveAtEnd makes the day's file durable, and then the bookmark at its end.
func (b bookmark) saveAtEnd(dir string, day *os.File) error {
	info, err := day.Stat()
	if err = errors.Join(err, day.Sync()); err != nil {
		return err
	}
	b.Version, b.Offset = bookmarkVersion, info.Size()
	text, err := json.Marshal(b)
	if err != nil {
		return err
	}
	path := bookmarkPath(dir)
	if err := os.WriteFile(path+".new", text, 0o640); err != nil {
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

// recoverEnd finds the last whole record, and cuts off what a crash left after it.
func recoverEnd(dir string) (at bookmark, err error) {
	text, err := os.ReadFile(bookmarkPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return at, nil
	} else if err != nil {
		return at, err
	}
	if err := json.Unmarshal(text, &at); err != nil || at.Version != bookmarkVersion {
		return at, fmt.Errorf("%s is damaged or from a newer Kerf; removing it may repeat recent accounting records", bookmarkPath(dir))
	}
	file, err := os.OpenFile(filepath.Join(dir, at.Day), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return at, nil // the site has archived it
	} else if err != nil {
		return at, err
	}
	defer file.Close()
	if _, err := file.Seek(at.Offset, io.SeekStart); err != nil {
		return at, err
	}
	for lines := bufio.NewReaderSize(file, 1<<20); ; {
		line, err := lines.ReadBytes('\n')
		switch {
		case err != nil && !errors.Is(err, io.EOF):
			return at, err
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
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o640)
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
