// Package daemon gives a process a folder of its own, a log, signals, and a way into the background.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/version"
)

// Process is a daemon.
type Process struct {
	Dir   string // absolute
	Log   *slog.Logger
	Level *slog.LevelVar

	mu      sync.Mutex
	starter *os.File // nil in the foreground, and once it serves
	serving bool
}

// Run calls start, here or with background set in a new process. It then returns once that calls Ready.
func Run(dir string, background bool, start func(*Process) error) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	p := &Process{Dir: dir, Level: new(slog.LevelVar), starter: starter()}
	if background && p.starter == nil {
		return detach(dir)
	}
	err = start(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil && p.starter != nil {
		fmt.Fprint(p.starter, failed, err)
	}
	return err
}

// stopped is the cause with which a signal ends the context of Serve.
type stopped struct{ os.Signal }

func (s stopped) Error() string { return s.String() }

// StoppedBy returns the signal that ended the context of Serve, or nil.
func StoppedBy(ctx context.Context) os.Signal {
	cause, _ := errors.AsType[stopped](context.Cause(ctx))
	return cause.Signal
}

// Serve takes the folder, and runs body until a signal ends its context. After Reopen it runs body again.
func (p *Process) Serve(body func(context.Context) error) error {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, Down, Reopen)
	if signal.Ignored(syscall.SIGHUP) || p.starter != nil {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // caught and dropped, since jobs would inherit ignoring it
	} else {
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	syscall.Umask(0o022)
	if err := Prepare(p.Dir); err != nil {
		return err
	}
	unlock, err := lock(p.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	defer os.Remove(client.Socket(p.Dir)) // so that commands do not wait for a daemon that is meant to be away
	if err := errors.Join(p.openLog(), os.Chdir("/")); err != nil {
		return err
	}
	p.Log.Info("starting", "version", version.Number, "dir", p.Dir)
	for {
		ctx, stop := context.WithCancelCause(context.Background())
		go func() {
			select {
			case received := <-signals:
				p.Log.Info("stopping", "signal", received)
				stop(stopped{received})
			case <-ctx.Done():
			}
		}()
		go paceCollector(ctx)
		var err error
		p.sitOutPause(ctx)
		if ctx.Err() == nil {
			err = body(ctx)
		}
		stop(nil)
		if err != nil || StoppedBy(ctx) != Reopen {
			return err
		}
	}
}

func (p *Process) openLog() error {
	var out io.Writer = os.Stderr
	if p.starter != nil {
		file := &logFile{path: LogPath(p.Dir)}
		if err := errors.Join(file.open(), dropInput()); err != nil {
			return unusable(p.Dir, err)
		}
		out = file
	}
	p.Log = slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: p.Level}))
	return nil
}

// Notice tells something to whoever is starting the daemon.
func (p *Process) Notice(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	out := os.Stderr
	if p.starter != nil {
		out = p.starter
	}
	fmt.Fprintf(out, "kerf: "+format+"\n", args...)
}

// Ready says that the daemon serves, to the command that detached it or to systemd.
func (p *Process) Ready() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Log.Info("serving")
	if p.serving {
		return
	}
	p.serving = true
	if p.starter != nil {
		fmt.Fprint(p.starter, served)
		p.starter.Close()
		p.starter = nil
	}
	if _, err := systemd.SdNotify(true, systemd.SdNotifyReady); err != nil {
		p.Log.Warn("cannot notify systemd", "error", err)
	}
}
