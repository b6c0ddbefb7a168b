package daemon

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const longestLog = 64 << 20

// logFile is a detached daemon's log. It keeps one older file. Its slog.Handler serialises the writes.
type logFile struct {
	path string
	size int64
}

// open points standard output and error at the file, so that a panic is logged too.
func (l *logFile) open() error {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	l.size = info.Size()
	return errors.Join(unix.Dup3(int(file.Fd()), unix.Stdout, 0), unix.Dup3(int(file.Fd()), unix.Stderr, 0))
}

func (l *logFile) Write(line []byte) (int, error) {
	if l.size += int64(len(line)); l.size > longestLog {
		l.size = 0
		_ = errors.Join(os.Rename(l.path, l.path+".1"), l.open()) // on failure the old file takes the lines
	}
	return os.Stderr.Write(line)
}
