package hookrun

import (
	"archive/zip"
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/hooks"
)

//go:embed python/*.py python/pbs/*.py
var pythonFiles embed.FS

const (
	// sparesPerHook lets a loop of qsubs run ahead of the time that a fork takes.
	sparesPerHook = 3
	// maxSpares bounds all workers that wait, some for hooks that have been deleted.
	maxSpares = 32
)

// interpreter is one warm Python, which forks a worker for each run of a hook.
// For each hook that has run, the next worker is forked and has compiled it before its event comes.
type interpreter struct {
	mutex     sync.Mutex
	control   *os.File       // to the Python that forks, or nil
	spares    []*worker      // oldest first
	preparing map[string]int // by hook
	stopped   bool
}

func (p *interpreter) run(ctx context.Context, c *call) (hooks.Output, error) {
	event, err := c.pythonEvent()
	if err != nil {
		return hooks.Output{}, fmt.Errorf("could not start: %w", err)
	}
	next := program{Hook: c.hook.Name, source: c.hook.Source, dir: c.dir, server: c.Server}
	defer p.prepareSpare(next)

	w := p.takeSpare(next)
	for w != nil && w.send(ctx, event) != nil {
		w.close() // it died while it waited
		w = p.takeSpare(next)
	}
	if w == nil {
		if w, err = p.fork(ctx, next); err != nil {
			return hooks.Output{}, fmt.Errorf("could not start: %w", err)
		}
		_ = w.send(ctx, event) // if it has died, converse says how
	}
	defer w.close()
	return w.converse(ctx, c)
}

func (p *interpreter) takeSpare(wanted program) *worker {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.spares = slices.DeleteFunc(p.spares, func(w *worker) bool {
		outdated := w.hook == wanted.Hook && !bytes.Equal(w.source, wanted.source)
		if outdated {
			w.close()
		}
		return outdated
	})
	i := slices.IndexFunc(p.spares, func(w *worker) bool { return w.hook == wanted.Hook })
	if i < 0 {
		return nil
	}
	w := p.spares[i]
	p.spares = slices.Delete(p.spares, i, i+1)
	return w
}

// prepareSpare adds a worker for a hook that has just run, unless enough are ready or on their way.
func (p *interpreter) prepareSpare(next program) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	count := p.preparing[next.Hook]
	for _, w := range p.spares {
		if w.hook == next.Hook {
			count++
		}
	}
	if count >= sparesPerHook {
		return
	}
	p.preparing[next.Hook]++
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), DefaultAlarm*time.Second)
		defer cancel()
		w, _ := p.fork(ctx, next) // the next run meets the error again, and reports it
		p.keepSpare(next.Hook, w)
	}()
}

func (p *interpreter) keepSpare(hook string, w *worker) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.preparing[hook]--
	if w == nil || p.stopped {
		w.close()
		return
	}
	if p.spares = append(p.spares, w); len(p.spares) > maxSpares {
		p.spares[0].close()
		p.spares = slices.Delete(p.spares, 0, 1)
	}
}

// fork returns a worker that has been given its hook.
func (p *interpreter) fork(ctx context.Context, hook program) (*worker, error) {
	channel, theirChannel, err := socketPair()
	if err != nil {
		return nil, err
	}
	output, theirOutput, err := os.Pipe()
	w := newWorker(channel, output, hook)
	if err == nil {
		err = p.ask(hook.dir, theirChannel, theirOutput)
	}
	closeAll(theirChannel, theirOutput)
	if err == nil {
		err = w.greet(ctx, hook)
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

// ask hands Python the descriptors of a new worker, and starts Python if it is not running.
func (p *interpreter) ask(dir string, channel, output *os.File) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.stopped {
		return errCancelled
	}
	send := func() error {
		rights := unix.UnixRights(int(channel.Fd()), int(output.Fd()))
		return unix.Sendmsg(int(p.control.Fd()), []byte{0}, rights, nil, unix.MSG_NOSIGNAL|unix.MSG_DONTWAIT)
	}
	if p.control != nil {
		if err := send(); !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
			return err
		}
		p.control.Close()
	}
	var err error
	if p.control, err = startPython(dir); err != nil {
		return err
	}
	return send()
}

// startPython returns the control socket of a new Python, which ends with all its workers when that is closed.
func startPython(dir string) (*os.File, error) {
	packed, err := pythonArchive()
	if err != nil {
		return nil, err
	}
	archive, err := inMemory("kerf-hooks.zip", packed)
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	control, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := exec.Command("python3", "-B", "-s", "/proc/self/fd/4")
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.ExtraFiles = dir, environment(), os.Stderr, []*os.File{theirs, archive}
	if err := startClean(cmd, 0); err != nil {
		control.Close()
		return nil, err
	}
	go cmd.Wait() //nolint:errcheck // its end shows on the control socket
	return control, nil
}

var pythonArchive = sync.OnceValues(func() ([]byte, error) {
	files, err := fs.Sub(pythonFiles, "python")
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	err = errors.Join(archive.AddFS(files), archive.Close())
	return packed.Bytes(), err
})

// socketPair returns an end that honours deadlines, and one for a child.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	err = unix.SetNonblock(fds[0], true)
	return os.NewFile(uintptr(fds[0]), "hook"), os.NewFile(uintptr(fds[1]), "hook"), err
}

func (p *interpreter) stop() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, spare := range p.spares {
		spare.close()
	}
	p.control.Close()
	p.stopped, p.control, p.spares = true, nil, nil
}
