package hookrun

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxOutput bounds each stream of a hook. It has room for an answer that sets a whole environment.
	maxOutput = 4 << 20
	// maxLogged bounds the lines that one run adds to the daemon's log.
	maxLogged = 1000
	// drainTime is the wait for the end of a stream that a detached process still holds.
	drainTime = 100 * time.Millisecond
)

var errFlood = fmt.Errorf("printed more than %d MiB", maxOutput>>20)

// capture collects one stream of a hook.
type capture struct {
	pipe *os.File
	text []byte
	done chan struct{}
}

// collect reads a pipe to its end. If there is too much in it, it calls stop.
func collect(pipe *os.File, stop context.CancelCauseFunc) *capture {
	c := &capture{pipe: pipe, done: make(chan struct{})}
	go func() {
		defer close(c.done)
		if c.text, _ = io.ReadAll(io.LimitReader(pipe, maxOutput+1)); len(c.text) > maxOutput {
			stop(errFlood)
		}
	}()
	return c
}

// finish returns what was printed by a hook that is over.
func (c *capture) finish() []byte {
	defer c.pipe.Close()
	_ = c.pipe.SetReadDeadline(time.Now().Add(drainTime))
	<-c.done
	// On a busy machine the deadline can pass before the last bytes were read.
	if raw, err := c.pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			waiting, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
			rest := make([]byte, waiting)
			n, _ := unix.Read(int(fd), rest)
			c.text = append(c.text, rest[:max(0, n)]...)
		})
	}
	return c.text
}

func (c *call) logLine(level slog.Level, text string) {
	if !c.log.Enabled(context.Background(), level) {
		return
	}
	if c.logged++; c.logged <= maxLogged {
		c.log.Log(context.Background(), level, "hook says", "text", plain(text))
	} else if c.logged == maxLogged+1 {
		c.log.Warn("hook says too much; the rest is dropped")
	}
}

func (c *call) logPrinted(printed []byte) {
	for line := range bytes.Lines(printed) {
		c.logLine(slog.LevelInfo, string(line))
	}
}

// lastWords returns the last line that a failed hook printed, to follow the cause.
func lastWords(printed []byte) string {
	text := strings.TrimSpace(string(printed[max(0, len(printed)-300):]))
	if text == "" {
		return ""
	}
	return ": " + text[strings.LastIndexByte(text, '\n')+1:]
}
