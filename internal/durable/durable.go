// Package durable replaces files so that a crash leaves the old one or the new, whole.
package durable

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write replaces path with what fill writes. Only the owner may read the file.
func Write(path string, fill func(io.Writer) error) error {
	draft := path + ".part"
	os.Remove(draft) // left by a crash
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	buffer := bufio.NewWriterSize(&steady{file: file}, 64<<10)
	if err = fill(buffer); err == nil {
		err = buffer.Flush()
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return Rename(draft, path)
}

// Rename moves a file, and returns once its new name is on disk.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// steady syncs as it goes. One large sync at the end would hold up every other on the disk.
type steady struct {
	file     *os.File
	unsynced int
}

func (s *steady) Write(data []byte) (int, error) {
	const syncEvery = 2 << 20
	n, err := s.file.Write(data)
	if s.unsynced += n; err == nil && s.unsynced >= syncEvery {
		s.unsynced, err = 0, s.file.Sync()
	}
	return n, err
}

// WriteFile replaces path with data.
func WriteFile(path string, data []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

type versioned struct {
	Version int             `json:"version"`
	Value   json.RawMessage `json:"value"`
	// Sum finds damage that leaves valid JSON. Release 0.1.0 wrote none.
	Sum *uint32 `json:"sum,omitempty"`
}

func (v versioned) sum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %s", v.Version, v.Value))
}

// Save replaces path with a value, as JSON, under the version of its format.
func Save[T any](path string, version int, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	file := versioned{Version: version, Value: text}
	file.Sum = new(file.sum())
	return Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(file) })
}

// ErrDamaged is the cause of Load's error for a file whose content is wrong.
var ErrDamaged = errors.New("is damaged")

// Load reads what Save wrote, and refuses a later version. Only for a file that is missing is the error fs.ErrNotExist.
func Load[T any](path string, version int) (value T, err error) {
	data, err := os.ReadFile(path)
	switch {
	case err == nil:
	case Missing(path):
		return value, err
	case errors.Is(err, fs.ErrNotExist):
		return value, Unreadable(path, syscall.ENOLINK)
	default:
		return value, Unreadable(path, err)
	}
	var file versioned
	err = json.Unmarshal(data, &file)
	wrongSum := file.Sum != nil && *file.Sum != file.sum()
	switch {
	case err != nil:
	case file.Version > version && wrongSum:
		return value, NewerOrDamaged(path, file.Version, version)
	case file.Version > version:
		return value, Newer(path, file.Version, version)
	case wrongSum:
		err = errors.New("its checksum is wrong")
	case file.Version < 1 || file.Value == nil:
		err = errors.New("it lacks its version or its value")
	default:
		err = json.Unmarshal(file.Value, &value)
	}
	if err != nil {
		return value, fmt.Errorf("%s %w: %w", path, ErrDamaged, err)
	}
	return value, nil
}

// ErrNewer is the cause of the errors of Newer.
var ErrNewer = errors.New("run the newer Kerf that wrote it")

// Newer refuses something stored in a format that this build does not know.
func Newer(what string, found, known int) error {
	return fmt.Errorf("%s has format %d, and this Kerf reads up to %d: %w", what, found, known, ErrNewer)
}

// NewerOrDamaged is Newer for a file whose checksum is wrong too. A later version may sum in another way, so it is left alone.
func NewerOrDamaged(what string, found, known int) error {
	return fmt.Errorf("%w; if no newer Kerf has run here, the file is damaged: move it away", Newer(what, found, known))
}
