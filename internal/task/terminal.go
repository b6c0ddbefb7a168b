package task

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/kerf-hpc/kerf/internal/stream"
)

// terminalSize returns nil if standard input is no terminal.
func terminalSize() *stream.Size {
	cols, rows, err := term.GetSize(int(os.Stdin.Fd()))
	if err != nil {
		return nil
	}
	return &stream.Size{Rows: uint16(rows), Cols: uint16(cols)}
}

// takeTerminal hands every key and every change of size to the task, until restore is called.
func (l *line) takeTerminal() (restore func()) {
	fd := int(os.Stdin.Fd())
	modes, err := term.MakeRaw(fd)
	if err != nil {
		return func() {}
	}
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	resize := func() {
		if size := terminalSize(); size != nil {
			_, _ = l.callOnce(stream.Call{Resize: size})
		}
	}
	resize() // it may have changed while the job waited
	go func() {
		for range resized {
			resize()
		}
	}()
	return func() {
		signal.Stop(resized)
		close(resized)
		_ = term.Restore(fd, modes)
	}
}
