package mom

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/cgroup"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
)

// recoverRuns takes over every run of which an earlier MOM left any file.
func (m *MOM) recoverRuns() error {
	ids, err := m.spool.Runs()
	if err != nil {
		return err
	}
	for _, id := range ids {
		r, err := m.recoverRun(id)
		if err != nil {
			r = m.salvageRun(id, err)
		}
		m.runs[id] = r
		m.highest.raise(id.Job.Seq)
		close(r.begun)
	}
	m.measureRuns() // so that the first report is true
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claimCores()
	return nil
}

func (m *MOM) recoverRun(id job.RunID) (*run, error) {
	path := m.spool.Record(id)
	stored, err := load[record](path)
	if err != nil {
		return nil, err
	}
	r := m.newRun(momapi.Want{ID: id})
	r.record, r.recorded = stored, true
	unsealed := r.Boot != "" && r.Sum == checksum{} // the two came with the same version
	if unsealed || r.ID != id || r.unpack() != nil {
		return nil, fmt.Errorf("%s: %w", path, errDamaged)
	}
	if _, err := os.Lstat(m.spool.Folder(id)); err != nil {
		r.Temporary = nil // they were removed first, and the names may be a later run's by now
	}
	m.cores.claim(r.Cores)
	return r, nil
}

// salvageRun follows a run without its record. The shepherd has all that the job itself needs, and so it goes on.
// The record is left as it is until the run is forgotten, since the next MOM may be able to read it.
func (m *MOM) salvageRun(id job.RunID, cause error) *run {
	r := m.newRun(momapi.Want{ID: id})
	r.rank, r.salvaged = -1, true
	r.Note = fmt.Sprintf("%s could not read its record of the job (%v), so no closing hook runs there, its GPUs are not measured, and its TMPDIR stays", m.host.Name, cause)
	m.log.Error("cannot read the record of a run; if it is still running it goes on", "job", id, "cause", cause)
	group := m.groupFor(id)
	if _, err := os.Stat(group.Dirs[cgroup.Freezer]); !errors.Is(err, fs.ErrNotExist) {
		r.Group = group
	}
	return r
}

// claimCores finds cores for the runs whose records name none. The caller holds the lock.
func (m *MOM) claimCores() {
	for _, r := range m.runs {
		switch {
		case len(r.Cores) > 0 || m.host.Emulated:
		case r.salvaged:
			r.Cores = m.cores.holding(r.cpusInUse())
			if !r.paused {
				m.cores.claim(r.Cores)
			}
		default:
			r.placeCoreless()
		}
	}
}

// cpusInUse asks the kernel where the job may run.
func (r *run) cpusInUse() []int {
	if r.Group.Has(cgroup.CPUSet) {
		return r.Group.CPUs()
	}
	cpus := allowedCPUs()
	var own unix.CPUSet
	if r.status.Session == 0 || unix.SchedGetaffinity(int(r.status.Session), &own) != nil {
		return cpus
	}
	return slices.DeleteFunc(cpus, func(cpu int) bool { return !own.IsSet(cpu) })
}

// placeCoreless gives a core to a run that a MOM of version 0.1.0 let loose on all.
// One without a cpuset moves there when its shepherd is next told a want.
func (r *run) placeCoreless() {
	r.Cores = r.m.cores.take(r.held, nil)
	if r.paused {
		r.m.cores.release(r.Cores)
	}
	r.save()
	if r.Group.Has(cgroup.CPUSet) {
		_ = r.Group.LimitCPUs(r.m.cores.cpus(r.Cores)) // the run may have ended
	}
}
