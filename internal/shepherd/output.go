package shepherd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/stream"
)

// openOutputs runs as the user.
func (s *shepherd) openOutputs(main *Main) error {
	for i, output := range []Output{main.Stdout, main.Stderr} {
		file, err := output.open(main.Append)
		if err != nil {
			s.status.Hopeless = true
			return fmt.Errorf("cannot write the output file %s as %s: %w", output.Path, s.plan.User.Name, err)
		}
		s.outputs[i] = file
		if main.Stdout.Path == main.Stderr.Path {
			s.outputs[1] = file
			break
		}
	}
	if s.outputs[0] != s.outputs[1] && sameFile(s.outputs[0], s.outputs[1]) {
		s.outputs[1].Close()
		s.outputs[1] = s.outputs[0]
	}
	s.noteRemovals(main)
	s.writePrefaces(main)
	return nil
}

func (o Output) open(keepContent bool) (*os.File, error) {
	// Appending lets the two streams and the shepherd's own lines share a file.
	// Without O_NONBLOCK, a FIFO that nobody reads would hang the start.
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	if !keepContent {
		flags |= unix.O_TRUNC
	}
	fd, err := unix.Open(o.Path, flags, 0o666)
	if err != nil {
		return nil, err
	}
	err = unix.SetNonblock(fd, false)
	return os.NewFile(uintptr(fd), o.Path), err
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// writePrefaces ignores errors: a full disk is the job's to meet.
func (s *shepherd) writePrefaces(main *Main) {
	stdout, stderr := s.outputs[0], s.outputs[1]
	// The runs before this one may all have ended before they came this far.
	if main.Warnings != "" && (!main.Append || isEmpty(stderr)) {
		_, _ = stderr.WriteString(main.Warnings)
	}
	if main.Stdout.Preface != "" {
		_, _ = stdout.WriteString(main.Stdout.Preface)
	}
	if main.Stderr.Preface != "" {
		_, _ = stderr.WriteString(main.Stderr.Preface)
	}
}

func isEmpty(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// removal is an output file that goes if the job succeeds. Its folder is held open,
// because in the job's view the same path may lead to a /tmp or /dev/shm of its own.
type removal struct {
	folder *os.File
	name   string
}

func (s *shepherd) noteRemovals(main *Main) {
	if s.outputs[0] == s.outputs[1] && main.Stdout.Remove != main.Stderr.Remove {
		return // the file has a stream that is to stay
	}
	for _, output := range []Output{main.Stdout, main.Stderr} {
		if !output.Remove {
			continue
		}
		dir, name := filepath.Split(output.Path)
		folder, err := openFolder(dir)
		if err == nil {
			s.removals = append(s.removals, removal{folder, name})
		}
	}
}

// do runs as the user, and spares a device or a link.
func (r removal) do() error {
	var info unix.Stat_t
	err := unix.Fstatat(int(r.folder.Fd()), r.name, &info, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
		return err
	}
	return unix.Unlinkat(int(r.folder.Fd()), r.name, 0)
}

// Append adds to an output file of a job that has ended, with its owner's rights. A file that is gone stays so.
func (user User) Append(path, text string) error {
	return user.do(func() error {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		_ = file.SetWriteDeadline(time.Now().Add(time.Second)) // for a FIFO
		_, err = file.WriteString(text)
		return errors.Join(err, file.Close())
	})
}

// tell writes a line to the job's output files, or to its terminal.
func (s *shepherd) tell(message Message) error {
	s.mu.Lock()
	main := s.tasks[stream.Main]
	s.mu.Unlock()
	if main != nil {
		main.say(message.Text, !message.Stdout)
		return nil
	}
	if s.outputs[0] == nil {
		return errors.New("the job has no output on this host")
	}
	return s.asUser(func() (err error) {
		if message.Stdout {
			_, err = fmt.Fprintln(s.outputs[0], message.Text)
		}
		if err == nil && message.Stderr && (!message.Stdout || s.outputs[0] != s.outputs[1]) {
			_, err = fmt.Fprintln(s.outputs[1], message.Text)
		}
		return err
	})
}

// tidy tells a job why it was killed, and removes what it asked to have removed.
func (s *shepherd) tidy(succeeded bool) {
	main := s.plan.Main
	if main != nil && s.status.Outcome >= OverTime {
		_ = s.tell(Message{Text: killedPrefix + s.status.Comment, Stderr: true})
	}
	if succeeded {
		for _, output := range s.removals {
			_ = s.asUser(output.do)
		}
	}
	if s.plan.Sandbox != "" {
		_ = s.asUser(s.removeSandbox)
	}
}

// RemoveTree is os.RemoveAll, also where a job has left folders that their owner may not write in.
func RemoveTree(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0 {
		return err
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
