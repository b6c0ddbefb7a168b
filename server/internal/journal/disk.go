package journal

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	largestBallast = 32 << 20
	leastToWrite   = 256 << 10
	// wantLimit is how long a write that did not fit waits for more free space. A quota may be raised without any.
	wantLimit = 15 * time.Second
)

// disk keeps a ballast file, and gives it up when space runs short. New jobs are then
// refused, while the freed space lets running ones end and queued ones be deleted.
type disk struct {
	dir     string
	mu      sync.Mutex
	ballast bool
	wanted  atomic.Pointer[want] // nil unless a large write waits for room
}

// want is the free space below which the disk counts as full for a while.
type want struct {
	free  int64
	until time.Time
}

// wantMore makes the disk count as full until it has more room than now.
func (d *disk) wantMore() {
	free, _ := d.space()
	d.wanted.Store(&want{free + leastToWrite, time.Now().Add(wantLimit)})
}

func (d *disk) space() (free, ballast int64) {
	var stat unix.Statfs_t
	if unix.Statfs(d.dir, &stat) != nil || stat.Blocks == 0 {
		return 1 << 62, 0 // the next write will tell
	}
	return int64(stat.Bavail) * stat.Bsize, min(largestBallast, int64(stat.Blocks)*stat.Bsize/16)
}

// room returns an error unless there is space for the ballast, as much again, and a snapshot of that size.
func (d *disk) room(snapshot int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	free, ballast := d.space()
	need := ballast + snapshot
	if !d.ballast {
		need += ballast + leastToWrite
	}
	path := folder(d.dir).path("ballast")
	if free < need {
		d.ballast = false
		os.Remove(path)
		return d.complain(free)
	}
	if !d.ballast {
		d.ballast = true
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
			_ = unix.Fallocate(int(file.Fd()), 0, 0, ballast) // some file systems cannot, and go without
			file.Close()
		}
	}
	return nil
}

// full returns an error if not even one record could be written, or the room that is wanted has not come.
func (d *disk) full() error {
	need := int64(leastToWrite)
	if wanted := d.wanted.Load(); wanted != nil && time.Now().Before(wanted.until) {
		need = wanted.free
	}
	if free, _ := d.space(); free < need {
		return d.complain(free)
	}
	return nil
}

func (d *disk) complain(free int64) error {
	return fmt.Errorf("the server's disk is full (%d MiB free for %s): once a manager frees some space, Kerf goes on by itself", free>>20, d.dir)
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

var errStore = errors.New("the store takes no writes")

func (j *Journal) checkStore() error {
	if j.Stalled() != nil || !j.Broker.Storing() {
		return errStore
	}
	return nil
}

// Stalled returns an error while the disk is too full for the journal to go on, even without its ballast.
func (j *Journal) Stalled() error {
	if j.disk.wanted.Load() == nil && j.disk.room(0) == nil {
		return nil
	}
	return j.disk.full()
}
