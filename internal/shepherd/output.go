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
	// Appending lets the two streams and the shepherd's own lines share a file.
	// Without O_NONBLOCK, a FIFO that nobody reads would hang the start.
	flags := unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	if !main.Append {
		flags |= unix.O_TRUNC
	}
	for i, output := range []Output{main.Stdout, main.Stderr} {
		if i > 0 && output.Path == main.Stdout.Path {
			s.outputs[i] = s.outputs[0]
			break
		}
		fd, err := unix.Open(output.Path, flags, 0o666)
		if err == nil {
			err = unix.SetNonblock(fd, false)
		}
		if err != nil {
			s.status.Hopeless = true
			return fmt.Errorf("cannot write the output file %s as %s: %w", output.Path, s.plan.User.Name, err)
		}
		s.outputs[i] = os.NewFile(uintptr(fd), output.Path)
	}
	for i, preface := range []string{main.Stdout.Preface, main.Stderr.Preface} {
		if preface != "" {
			_, _ = s.outputs[i].WriteString(preface) // a full disk is the job's to meet
		}
	}
	return nil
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
	removes := main != nil && succeeded && (main.Stdout.Remove || main.Stderr.Remove)
	if !removes && s.plan.Sandbox == "" {
		return
	}
	_ = s.asUser(func() error {
		if removes {
			main.Stdout.remove()
			main.Stderr.remove()
		}
		return RemoveTree(s.plan.Sandbox)
	})
}

func (o Output) remove() {
	if info, err := os.Lstat(o.Path); err == nil && o.Remove && info.Mode().IsRegular() {
		_ = os.Remove(o.Path)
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
