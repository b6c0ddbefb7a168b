package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// series is a folder of files that are named by sequences.
type series struct{ dir string }

func (s series) path(sequence uint64) string {
	return filepath.Join(s.dir, fmt.Sprintf("%020d", sequence))
}

// list returns the sequences, newest first.
func (s series) list() []uint64 {
	entries, _ := os.ReadDir(s.dir)
	var sequences []uint64
	for _, entry := range slices.Backward(entries) {
		if sequence, err := strconv.ParseUint(entry.Name(), 10, 64); err == nil {
			sequences = append(sequences, sequence)
		}
	}
	return sequences
}

func (s series) drop(unwanted func(sequence uint64) bool) (err error) {
	for _, sequence := range s.list() {
		if unwanted(sequence) {
			err = errors.Join(err, removeGently(s.path(sequence)))
		}
	}
	return err
}

// Freeing much of a disk at once holds up every sync on it, and so every request.
const (
	freeAtOnce = 8 << 20
	freePause  = 20 * time.Millisecond
)

// removeGently frees a file's room in steps, unless something has it from openWhole.
func removeGently(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return os.Remove(path)
	}
	defer file.Close()
	if err := os.Remove(path); err != nil {
		return err
	}
	size, _ := file.Seek(0, io.SeekEnd)
	unread := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
	for size -= freeAtOnce; unread && size > 0 && file.Truncate(size) == nil; size -= freeAtOnce {
		time.Sleep(freePause)
	}
	return nil
}

// openWhole opens a file that stays as it is, even if it is removed meanwhile.
func openWhole(path string) (*os.File, error) {
	file, err := os.Open(path)
	if err == nil {
		_ = unix.Flock(int(file.Fd()), unix.LOCK_SH) // where this cannot be had, removeGently gets no lock either
	}
	return file, err
}
