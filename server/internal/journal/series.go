package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
			err = errors.Join(err, os.Remove(s.path(sequence)))
		}
	}
	return err
}
