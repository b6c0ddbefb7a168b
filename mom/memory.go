package mom

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/kerf-hpc/kerf/internal/cgroup"
	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/gpu"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/shepherd"
	"github.com/kerf-hpc/kerf/internal/stream"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// storedVersion is the version of a MOM's files. They are not synced: they
// serve the MOM's next process, and after a power cut no job is left to find.
const storedVersion = 1

// memory is what a host remembers until it reboots.
type memory struct {
	Version     int               `cbor:"1,keyasint,omitempty"`
	Boot        string            `cbor:"2,keyasint,omitempty"`
	Incarnation string            `cbor:"3,keyasint,omitempty"`
	Inventory   gpu.Inventory     `cbor:"4,keyasint,omitempty"` // so that vnodes keep their numbers when a GPU vanishes
	Faults      map[string]string `cbor:"5,keyasint,omitempty"` // by the UUID of the card
	Hooks       []momapi.Hook     `cbor:"6,keyasint,omitempty"` // for jobs that end before the server is heard again
}

// record is what the next MOM needs to take over a run, and to tidy up after it.
type record struct {
	Version     int           `cbor:"1,keyasint,omitempty"`
	Incarnation string        `cbor:"2,keyasint,omitempty"`
	ID          job.RunID     `cbor:"3,keyasint,omitempty"`
	Launch      []byte        `cbor:"4,keyasint,omitempty"`
	Group       cgroup.Group  `cbor:"5,keyasint,omitempty"`
	Cores       []int         `cbor:"6,keyasint,omitempty"` // positions in the pool
	Temporary   []string      `cbor:"7,keyasint,omitempty"` // folders and links outside the spool
	GPUs        []string      `cbor:"8,keyasint,omitempty"` // UUIDs
	Meter       gpu.Meter     `cbor:"9,keyasint,omitempty"`
	Note        string        `cbor:"10,keyasint,omitempty"` // a GPU's fault
	Epilogue    bool          `cbor:"11,keyasint,omitempty"` // its closing hooks have been started, and are never started twice
	User        shepherd.User `cbor:"12,keyasint,omitempty"`
	Outputs     []string      `cbor:"13,keyasint,omitempty"` // the two files, on the first host of a batch job
	Evicted     bool          `cbor:"14,keyasint,omitempty"` // it was killed because its host was going down
}

func store(path string, value any) error {
	if err := os.WriteFile(path+".new", wire.Encode(value), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

var errDamaged = errors.New("the file is damaged")

func load(path string, value any, version *int) error {
	data, err := os.ReadFile(path)
	switch {
	case err != nil:
		return err
	case wire.Decode(data, value) != nil:
		return fmt.Errorf("%s: %w", path, errDamaged)
	case *version > storedVersion:
		return durable.Newer(path, *version, storedVersion)
	}
	return nil
}

func (m *MOM) recall() error {
	err := load(m.spool.State("host"), &m.memory, &m.memory.Version)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errDamaged) {
		return err
	}
	if boot := stream.BootID(); err != nil || m.memory.Boot != boot {
		m.memory = memory{Version: storedVersion, Boot: boot, Incarnation: rand.Text()}
		return store(m.spool.State("host"), m.memory)
	}
	m.config.Hooks = m.memory.Hooks
	return nil
}

// remember stores the host's memory. The caller holds the lock.
func (m *MOM) remember() {
	if err := store(m.spool.State("host"), m.memory); err != nil {
		m.log.Error("cannot store the host's state", "cause", err)
	}
}

func (m *MOM) recoverRuns() error {
	paths, err := m.spool.Records()
	for _, path := range paths {
		r := m.newRun(momapi.Want{})
		err := load(path, &r.record, &r.Version)
		if err == nil && r.unpack() != nil {
			err = errDamaged
		}
		if errors.Is(err, errDamaged) {
			// A new incarnation tells the server that a run which is not listed is lost, and not waiting to be sent.
			m.log.Error("dropping the damaged record of a run", "file", path)
			m.memory.Incarnation = rand.Text()
			m.remember()
			os.Remove(path)
			continue
		} else if err != nil {
			return err
		}
		r.want.ID, r.status.ID = r.ID, r.ID
		r.recorded = true
		if _, err := os.Lstat(m.spool.Folder(r.ID)); err != nil {
			r.Temporary = nil // they were removed first, and the names may be a later run's by now
		}
		m.cores.claim(r.Cores)
		m.runs[r.ID] = r
		m.highest.raise(r.ID.Job.Seq)
		close(r.begun)
	}
	m.placeCorelessRuns()
	m.measureRuns() // so that the first report is true
	return err
}

// placeCorelessRuns gives a core to each run that a MOM of version 0.1.0 let loose on all.
// One without a cpuset moves there when its shepherd is next told a want.
func (m *MOM) placeCorelessRuns() {
	for _, r := range m.runs {
		if len(r.Cores) > 0 || m.host.Emulated {
			continue
		}
		r.Cores = m.cores.take(r.held, nil)
		r.save()
		if r.Group.Has(cgroup.CPUSet) {
			_ = r.Group.LimitCPUs(m.cores.cpus(r.Cores)) // the run may have ended
		}
	}
}

// tombstones are the runs that were forgotten lately, for which a Start may still be on its way.
type tombstones struct {
	recent, older map[job.RunID]bool
	since         time.Time
}

func (t *tombstones) add(id job.RunID) {
	if t.recent == nil || time.Since(t.since) > 5*time.Minute {
		t.recent, t.older, t.since = map[job.RunID]bool{}, t.recent, time.Now()
	}
	t.recent[id] = true
}

func (t *tombstones) has(id job.RunID) bool { return t.recent[id] || t.older[id] }
