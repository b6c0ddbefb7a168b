package accounting

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	fileMode      = 0o640
	secondsPerDay = 24 * 3600
	// maxLine holds the exec_vnode of a job of a million chunks.
	maxLine = 256 << 20
)

// dayFile is one day's log, plain or gzipped.
type dayFile struct {
	path     string
	midnight int64
}

func (f dayFile) day() string { return filepath.Base(f.path)[:len(dayLayout)] }

// dayFiles returns the logs in a folder, oldest first. Of a day that is being compressed it returns the plain file.
func dayFiles(dir string) ([]dayFile, error) { return dayFilesEnding(dir, "", ".gz") }

func dayFilesEnding(dir string, endings ...string) ([]dayFile, error) {
	entries, err := os.ReadDir(dir)
	var files []dayFile
	for _, entry := range entries {
		ending := filepath.Ext(entry.Name())
		day, err := time.ParseInLocation(dayLayout, strings.TrimSuffix(entry.Name(), ending), time.Local)
		if err == nil && slices.Contains(endings, ending) {
			files = append(files, dayFile{filepath.Join(dir, entry.Name()), day.Unix()})
		}
	}
	return slices.CompactFunc(files, func(a, b dayFile) bool { return a.midnight == b.midnight }), err
}

// firstFrom returns the position of the first file that may hold a moment or later ones, in any time zone.
func firstFrom(files []dayFile, moment int64) int {
	for i, file := range files {
		if file.midnight+2*secondsPerDay > moment {
			return i
		}
	}
	return len(files)
}

// eachLine calls each with every line that is not blank, and whether it has its end. The bytes are good only during the call.
func eachLine(path string, each func(line []byte, ended bool) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var content io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if content, err = gzip.NewReader(bufio.NewReader(file)); err != nil {
			return err
		}
	}
	lines := bufio.NewScanner(content)
	lines.Buffer(make([]byte, 256<<10), maxLine)
	ended := false
	lines.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		used, line, err := bufio.ScanLines(data, atEnd)
		ended = used > 0 && data[used-1] == '\n'
		return used, line, err
	})
	for lines.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\xef\xbb\xbf")))
		if len(line) == 0 {
			continue
		}
		if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
			return errors.New("it is UTF-16; save it as UTF-8")
		}
		if err := each(line, ended); err != nil {
			return err
		}
	}
	return lines.Err()
}
