package shepherd

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/stream"
)

// task is a process whose input and output are a remote caller's.
type task struct {
	pid      int
	terminal bool
	shell    bool
	sources  []*os.File // output, and unless it is a terminal, errors
	pumps    sync.WaitGroup
	hurried  atomic.Bool
	output   *backlog

	writing sync.Mutex
	input   *os.File
	offset  int64
}

// newTask makes the pipes or the terminal, and gives the far ends to the command.
func newTask(size *stream.Size, user User, c *command, budget *outputBudget) (*task, error) {
	t := &task{terminal: size != nil, output: newBacklog(budget)}
	if t.terminal {
		master, slave, err := openTerminal(user)
		if err != nil {
			return nil, fmt.Errorf("cannot open a terminal: %w", err)
		}
		t.input, t.sources, c.stdio = master, []*os.File{master}, [3]*os.File{slave, slave, slave}
		t.resize(*size)
		return t, nil
	}
	for i := range c.stdio {
		far, near, err := os.Pipe()
		if err != nil {
			closeAll(append(append(t.sources, t.input), c.stdio[:]...))
			return nil, err
		}
		if i == 0 {
			t.input = near
		} else {
			far, near = near, far
			t.sources = append(t.sources, near)
		}
		_ = far.Chown(int(user.UID), -1) // lets the task open /dev/stdout
		c.stdio[i] = far
	}
	return t, nil
}

// openTerminal keeps the master non-blocking, which creack/pty does not, so that reads and writes can have deadlines.
func openTerminal(user User) (master, slave *os.File, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	master = os.NewFile(uintptr(fd), "terminal")
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0) // if this fails, so does the next
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		master.Close()
		return nil, nil, errno
	}
	slave = os.NewFile(peer, "terminal")
	if err := errors.Join(slave.Chown(int(user.UID), -1), slave.Chmod(0o620)); err != nil {
		closeAll([]*os.File{master, slave})
		return nil, nil, err
	}
	return master, slave, nil
}

func (t *task) resize(size stream.Size) {
	if raw, err := t.input.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Cols})
		})
	}
}

const lastWords = 100 * time.Millisecond

// pump moves output to the backlog until its end, which on a terminal is EIO.
func (t *task) pump() {
	for i, source := range t.sources {
		t.pumps.Go(func() {
			if !t.terminal { // which finish closes: to do so now would hang up on a process that is still exiting
				defer source.Close()
			}
			block := make([]byte, smallBlock)
			for {
				last := t.hurried.Load()
				if last {
					_ = source.SetReadDeadline(time.Now().Add(lastWords))
				}
				n, err := source.Read(block)
				data := block[:n]
				if n < len(block) {
					data = bytes.Clone(data)
				} else { // a busy task's blocks are handed over whole
					block = make([]byte, t.output.budget.blockSize())
				}
				if n > 0 {
					t.output.awaitRoom()
					t.output.add(stream.Piece{Data: data, Stderr: i > 0})
				}
				if err != nil && (!errors.Is(err, os.ErrDeadlineExceeded) || last && !readable(source)) {
					return
				}
			}
		})
	}
}

// readable tells a deadline that passed on a busy host from a silence.
func readable(file *os.File) (ready bool) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			ready = n > 0 || err != nil
		})
	}
	return ready
}

// hurry makes the pumps stop at the first silence, though some process may still hold the far end.
func (t *task) hurry() {
	t.hurried.Store(true)
	for _, source := range t.sources {
		_ = source.SetReadDeadline(time.Now().Add(lastWords))
	}
}

// say adds a line of Kerf's own to the output.
func (t *task) say(text string, stderr bool) {
	if t.terminal {
		t.output.add(stream.Piece{Data: []byte(strings.ReplaceAll("\n"+text+"\n", "\n", "\r\n"))})
	} else {
		t.output.add(stream.Piece{Data: []byte(text + "\n"), Stderr: stderr})
	}
}

func (t *task) sayPrefaces(main *Main) {
	text := main.Warnings + main.Stdout.Preface + main.Stderr.Preface
	if text != "" {
		t.say(strings.TrimSuffix(text, "\n"), true)
	}
}

func (t *task) finish(status int) {
	t.input.Close()
	t.output.add(stream.Piece{Exited: true, Status: status})
}

func (t *task) write(w *stream.Write) stream.Answer {
	deadline := time.Now().Add(stream.Patience)
	t.writing.Lock()
	defer t.writing.Unlock()
	skip := t.offset - w.Offset
	if skip < 0 || skip > int64(len(w.Data)) {
		return stream.Answer{Offset: t.offset}
	}
	_ = t.input.SetWriteDeadline(deadline)
	n, err := t.input.Write(w.Data[skip:])
	t.offset += int64(n)
	if err == nil && w.EOF && !t.terminal {
		t.input.Close()
	}
	closed := err == nil && w.EOF || err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	return stream.Answer{Offset: t.offset, Closed: closed}
}
