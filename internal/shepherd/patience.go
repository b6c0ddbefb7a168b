package shepherd

import (
	"errors"
	"fmt"
	"time"
)

// A call on a job's file may never return: a FIFO or terminal may be full, and a file system hung.
// None can be interrupted, so each is made on a goroutine of its own, which is left behind if it takes too long.
const (
	// LeastToOpen is the least time that a job's files get to open. An automounter may take some seconds.
	LeastToOpen = 10 * time.Second
	mostToOpen  = 2 * time.Minute

	// writePatience is for a line of Kerf's own in a job's output.
	writePatience = 2 * time.Second
	// RemovePatience is how long a job that has ended keeps its resources while its files are removed.
	RemovePatience = 3 * time.Second
)

// ErrHung is the cause of the error of a call that was left behind.
var ErrHung = errors.New("its file system may be hung, or nobody reads it")

// Within returns what f does, or an error that names the file once the limit has passed.
// As f may go on after that, it must change nothing that its caller uses.
func Within[T any](limit time.Duration, file string, f func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := f()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(limit):
		var none T
		return none, hung(file, limit)
	}
}

// DoWithin is Within for a function without a result.
func DoWithin(limit time.Duration, file string, f func() error) error {
	_, err := Within(limit, file, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

func hung(file string, limit time.Duration) error {
	return fmt.Errorf("%s did not answer within %v: %w", file, limit.Round(time.Second), ErrHung)
}

// TimeToOpen is how long the start of a job may wait for its files, which is not much past its walltime.
func TimeToOpen(walltime time.Duration) time.Duration {
	if walltime == 0 {
		return mostToOpen
	}
	return min(max(walltime, LeastToOpen), mostToOpen)
}

// beforeStart runs f as the user, within what is left of the time for opening the job's files.
func beforeStart[T any](s *shepherd, file string, f func() (T, error)) (T, error) {
	return Within(time.Until(s.openBy), file, func() (value T, err error) {
		err = s.asUser(func() (err error) {
			value, err = f()
			return err
		})
		return value, err
	})
}

// turns bounds how many calls of one kind can be left behind, since each keeps a thread.
type turns chan struct{}

// do is DoWithin for a call that may be repeated without end.
func (t turns) do(limit time.Duration, file string, f func() error) error {
	deadline := time.Now().Add(limit)
	select {
	case t <- struct{}{}:
	case <-time.After(limit):
		return hung(file, limit)
	}
	return DoWithin(time.Until(deadline), file, func() error {
		defer func() { <-t }()
		return f()
	})
}
