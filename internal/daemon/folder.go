package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const settingsFormat = 1

// Kind is the command that a folder's daemon is started with.
type Kind string

// The kinds of daemons.
const (
	Up     Kind = "up"
	Server Kind = "server"
	Mom    Kind = "mom"
)

// Settings are what a daemon was first started with, so that it starts again without them.
type Settings struct {
	Kind      Kind   `json:"kind"`
	Host      string `json:"host,omitempty"`
	Listen    string `json:"listen,omitempty"`
	Advertise string `json:"advertise,omitempty"`
	HTTP      string `json:"http,omitempty"`
	Layout    string `json:"layout,omitempty"` // its text
	// Down says that "kerf down" has left no job running.
	Down bool `json:"down,omitempty"`
}

func settingsPath(dir string) string { return filepath.Join(dir, "daemon.json") }

// StateDir returns the part of a folder that only the daemon may enter.
func StateDir(dir string) string { return filepath.Join(dir, "state") }

// LogPath returns where a detached daemon logs.
func LogPath(dir string) string { return filepath.Join(dir, "kerf.log") }

// Load returns a folder's settings, which are zero if no daemon has run there.
func Load(dir string) (Settings, error) {
	if err := checkOwner(dir); err != nil {
		return Settings{}, err
	}
	settings, err := durable.Load[Settings](settingsPath(dir), settingsFormat)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return settings, nil
	case errors.Is(err, durable.ErrDamaged):
		return Settings{}, &durable.Fault{Path: settingsPath(dir), What: "is damaged", Fix: "move it away, and " + firstOptions}
	}
	return settings, err
}

const firstOptions = "give the daemon the options of its first start again, such as --listen or --layout; it holds nothing else"

// LostSettings returns a fault if the settings are gone from a folder, which is for a caller who knows that a daemon has run there.
func LostSettings(dir string) error {
	if !durable.Missing(settingsPath(dir)) {
		return nil
	}
	return &durable.Fault{Path: settingsPath(dir), What: "is gone", Fix: firstOptions}
}

// LoadAs is Load for a folder that must be new or of one kind.
func LoadAs(dir string, kind Kind) (Settings, error) {
	settings, err := Load(dir)
	if err == nil && settings.Kind != "" && settings.Kind != kind {
		err = fmt.Errorf(`%s belongs to "kerf %s": start that, or give "kerf %s" a folder of its own with --dir`, dir, settings.Kind, kind)
	}
	settings.Kind = kind
	return settings, err
}

// Save replaces a folder's settings.
func (s Settings) Save(dir string) error {
	if old, err := Load(dir); err == nil && old == s {
		return nil // so that a daemon can start on a full disk
	}
	return durable.Save(settingsPath(dir), settingsFormat, s)
}

// checkOwner keeps root from acting on files that a user controls.
func checkOwner(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return unusable(dir, err)
	case !info.IsDir():
		return unusable(dir, syscall.ENOTDIR)
	}
	if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d: run this as that user, or choose another folder with --dir", dir, owner)
	}
	return nil
}

// Prepare makes a folder that others can pass through, to the socket and their jobs' files, and cannot change.
func Prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return unusable(dir, err)
	}
	if err := checkOwner(dir); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	if err != nil {
		return unusable(dir, err)
	}
	mode := fs.FileMode(0o711)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // it may have other uses, so take no right away
		if mode |= info.Mode(); mode&0o022 != 0 {
			return fmt.Errorf("others can write in %s: run chmod go-w on it, or choose another folder with --dir", dir)
		}
	}
	if err := errors.Join(os.Chmod(dir, mode), os.MkdirAll(StateDir(dir), 0o700)); err != nil {
		return unusable(dir, err)
	}
	return nil
}

func unusable(dir string, cause error) error {
	if errno, ok := errors.AsType[syscall.Errno](cause); ok {
		cause = errno
	}
	return fmt.Errorf("cannot keep a cluster in %s: %w; choose another folder with --dir", dir, cause)
}
