package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Fault is what is wrong with a stored file, and the way to recover.
type Fault struct {
	Path string
	What string // follows the path in a sentence
	Fix  string
	// Harmless says that nothing is lost by it.
	Harmless bool
	cause    error
}

// Seen says what is wrong, without the fix.
func (f *Fault) Seen() string { return f.Path + " " + f.What }

func (f *Fault) Error() string { return f.Seen() + "; " + f.Fix }

func (f *Fault) Unwrap() error { return f.cause }

// Unreadable is the fault of a file that cannot be opened or read. Its content may well be whole.
func Unreadable(path string, cause error) *Fault {
	fault := &Fault{Path: path, cause: cause}
	reason := cause
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		reason = failure.Err
	}
	fault.What = "cannot be read: " + reason.Error()
	switch {
	case errors.Is(cause, fs.ErrPermission):
		fault.Fix = fmt.Sprintf("give it to the daemon's user, %d, with chown and chmod u+rw", os.Geteuid())
	case errors.Is(cause, syscall.EISDIR), errors.Is(cause, syscall.ENOTDIR), errors.Is(cause, syscall.ELOOP),
		errors.Is(cause, syscall.ENOLINK), errors.Is(cause, fs.ErrNotExist):
		fault.Fix = "put the real file back in its place"
	default:
		fault.Fix = "mend that cause, or put a copy of the file in its place"
	}
	return fault
}

// Missing reports whether nothing at all is at a path. A link that leads nowhere is something: its disk may come back.
func Missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// AsideMark is in the name of every file that has been set aside.
const AsideMark = ".damaged-"

// AsideName returns an unused name under which to keep a damaged file, which begins with its own.
func AsideName(path string) string { return UnusedName(path + AsideMark) }

// UnusedName returns a path that begins with a prefix and the time, and leads to nothing.
func UnusedName(prefix string) string {
	first := prefix + time.Now().Format("20060102-150405")
	name := first
	for n := 2; ; n++ {
		if _, err := os.Lstat(name); err != nil {
			return name
		}
		name = fmt.Sprintf("%s-%d", first, n)
	}
}

// SetAside renames a file whose content is wrong, and returns its new name. It overwrites nothing.
func SetAside(path string) (string, error) {
	aside := AsideName(path)
	return aside, Rename(path, aside)
}
