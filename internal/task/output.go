package task

import (
	"errors"
	"io"
	"runtime/debug"
	"sync"
	"syscall"

	"github.com/kerf-hpc/kerf/internal/stream"
)

// reader gives a task's parcels in order. It asks ahead only for those that are known to be full,
// so a quiet task costs one connection and one waiting call.
type reader struct {
	session
	idle       []*line
	pending    []fetch // from next on
	next, full int64
}

// fetch is a Read that is under way.
type fetch struct {
	line   *line
	answer func() (stream.Answer, error)
}

// read returns no pieces if the task has been silent for a while.
func (r *reader) read() ([]stream.Piece, error) {
	for len(r.pending) < max(1, min(stream.Window, int(r.full-r.next))) {
		if err := r.askForMore(); err != nil {
			return nil, err
		}
	}
	first := r.pending[0]
	answer, err := first.answer()
	r.idle, r.pending, r.full = append(r.idle, first.line), r.pending[1:], max(r.full, answer.Full)
	if len(answer.Pieces) > 0 {
		r.next++
	} else if err == nil && r.next < r.full {
		err = errors.New("another command has taken the task's output")
	}
	return answer.Pieces, err
}

func (r *reader) askForMore() error {
	if len(r.idle) == 0 {
		l, err := r.dial()
		if err != nil {
			return err
		}
		r.idle = append(r.idle, l)
	}
	l, wanted := r.idle[0], stream.Read{Parcel: r.next + int64(len(r.pending)), Done: r.next}
	answer := sync.OnceValues(func() (stream.Answer, error) { return l.call(stream.Call{Read: &wanted}) })
	if len(r.pending) > 0 {
		go answer() //nolint:errcheck // read takes the result
	}
	r.idle, r.pending = r.idle[1:], append(r.pending, fetch{l, answer})
	return nil
}

func (r *reader) close() {
	for _, l := range r.idle {
		l.close()
	}
	for _, f := range r.pending {
		f.line.close()
	}
}

// relayOutput copies the task's output until it exits, and returns its status. It closes the line.
func (l *line) relayOutput(stdout, stderr io.Writer) (int, error) {
	debug.SetGCPercent(400) // nothing outlives a parcel, so the collector would run for every few
	r := &reader{session: l.session, idle: []*line{l}}
	defer r.close()
	for {
		pieces, err := r.read()
		if err != nil {
			return 0, err
		}
		for _, piece := range pieces {
			switch {
			case piece.Exited:
				l.conn.Patience = 0 // the shepherd stops waiting for this by itself
				_, _ = l.call(stream.Call{Read: &stream.Read{Parcel: r.next, Done: r.next}})
				return piece.Status, nil
			case piece.Stderr:
				_, err = stderr.Write(piece.Data)
			default:
				_, err = stdout.Write(piece.Data)
			}
			if err == nil {
				continue
			}
			if _, _ = l.call(stream.Call{Signal: int(syscall.SIGPIPE)}); errors.Is(err, syscall.EPIPE) {
				return 128 + int(syscall.SIGPIPE), nil // as quietly as any command before "| head"
			}
			return 0, err
		}
	}
}
