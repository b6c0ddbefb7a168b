package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/core"
	"github.com/kerf-hpc/kerf/server/internal/history"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// repair is one run of Repair.
type repair struct {
	dir   string
	tell  func(format string, args ...any)
	done  bool // something was changed
	state core.Survey

	// What the sources have.
	histories, logs []string
	claims          []claim
}

// claim is what a source shows of the cluster that it is from.
type claim struct {
	source, name string
	origin       string // "" for a history, which does not say
	highestJob   uint64
}

// Repair rebuilds the damaged files of a server from what can be read of them, and takes what they lack from sources:
// backups, and other copies of the history. It keeps each original, and never takes the state back in time.
// A running server waits meanwhile. What is still wrong afterwards is the error.
func Repair(dir string, sources []string, tell func(format string, args ...any)) error {
	if !HasStore(dir) {
		return fmt.Errorf("there is no server's store in %s: give a server's folder with --dir", dir)
	}
	if err := journalGone(dir); err != nil {
		return err
	}
	lock, err := lockForRepair(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	scratch := filepath.Join(daemon.StateDir(dir), "repair")
	if err := os.RemoveAll(scratch); err != nil { // left by a repair that was interrupted
		return err
	}
	defer os.RemoveAll(scratch)
	r := &repair{dir: dir, tell: tell}
	for i, source := range sources {
		if err := r.addSource(source, filepath.Join(scratch, strconv.Itoa(i))); err != nil {
			return err
		}
	}
	needed, err := r.checkFirst()
	if err != nil {
		return err
	}
	if !needed && len(sources) == 0 {
		tell("nothing in %s needs a repair", dir)
		return nil
	}
	resume, err := daemon.Pause(dir)
	if err != nil {
		return err
	}
	defer resume()
	return r.run()
}

// lockForRepair keeps other repairs out of a folder until the file is closed.
func lockForRepair(dir string) (*os.File, error) {
	lock, err := os.Open(daemon.StateDir(dir))
	if err != nil {
		return nil, err
	}
	if errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		lock.Close()
		return nil, fmt.Errorf("another repair is at work on %s: wait for it to end", dir)
	}
	return lock, nil
}

func (r *repair) addSource(source, scratch string) error {
	if !journal.IsArchive(source) {
		clusters, err := history.Clusters(source)
		highest, _ := history.Highest(source) // what it could read is all that would be taken
		for name := range clusters {
			r.claims = append(r.claims, claim{source: source, name: name, highestJob: highest})
		}
		r.histories = append(r.histories, source)
		return err
	}
	var survey core.Survey
	if err := journal.ReadBackup(source, func(export io.Reader) error { return core.Unpack(export, scratch) }, &survey); err != nil {
		return err
	}
	r.claims = append(r.claims, claim{source, survey.State.Name(), originOf(survey.State.Members()), survey.State.Progress().LastSeq})
	r.histories, r.logs = append(r.histories, core.HistoryPath(scratch)), append(r.logs, core.AccountingPath(scratch))
	return nil
}

// checkFirst spares a running server a pause that it does not need, or from which it could not come back.
func (r *repair) checkFirst() (needed bool, err error) {
	pid, err := daemon.Running(r.dir)
	if pid == 0 {
		return true, err
	}
	if faults := checkJournal(r.dir, true, &core.Survey{}); !allHarmless(faults) {
		return true, errors.Join(append(faults, errStillServing(r.dir))...)
	}
	return !allHarmless(append(smallFaults(r.dir), checkLiveHistory(r.dir))), nil
}

func (r *repair) run() error {
	if err := r.readJournal(); err != nil {
		return err
	}
	for _, c := range r.claims {
		if err := c.check(r.state.State); err != nil {
			return err
		}
	}
	if err := errors.Join(r.mendIdentity(), r.mendHistory(), r.mendAccounting()); err != nil {
		return err
	}
	if !r.done {
		r.tell("nothing in %s was changed", r.dir)
	}
	if err := r.tellLostScripts(); err != nil {
		return err
	}
	return serious(smallFaults(r.dir))
}

// check refuses a source of another cluster, whose jobs would pass for this one's.
func (c claim) check(own *state.State) error {
	switch origin := originOf(own.Members()); {
	case c.name != own.Name():
		return fmt.Errorf("%s is of the cluster %+q, and this is %+q: give a file of this one", c.source, c.name, own.Name())
	case c.origin != "" && origin != "" && c.origin != origin:
		return fmt.Errorf("%s is of another cluster with the same name, by its CA: give a file of this one", c.source)
	case c.highestJob > own.Progress().LastSeq:
		return fmt.Errorf("%s has job %d, and this cluster's last is %d: give an earlier file of this one, or restore that backup",
			c.source, c.highestJob, own.Progress().LastSeq)
	}
	return nil
}

// originOf returns "" for a cluster of "kerf up", which has no CA.
func originOf(registry members.Registry) string {
	if len(registry.Authority.Certificate) == 0 {
		return ""
	}
	return registry.Origin()
}

// serious joins the faults that are not harmless.
func serious(faults []error) error { return errors.Join(slices.DeleteFunc(faults, harmless)...) }

// readJournal loads the state. A journal mends itself where it can, and otherwise needs a restore.
func (r *repair) readJournal() error {
	stateDir := daemon.StateDir(r.dir)
	if journal.Arriving(stateDir) {
		return errors.New("the server has yet to load a backup or a peer's copy: start it first")
	}
	return serious(journal.Check(stateDir, &r.state))
}

func (r *repair) mendIdentity() error {
	if journal.IsReplica(daemon.StateDir(r.dir)) {
		return nil
	}
	kept, err := dropDamagedIdentity(r.dir)
	if kept != "" && err == nil {
		r.done = true
		r.tell("set the server's damaged key aside as %s; it will make another, and any standby must join again", kept)
	}
	return err
}

func (r *repair) mendHistory() error {
	path, serial := core.HistoryPath(r.dir), r.state.AtSnapshot.Serial
	damage := history.Check(path, serial)
	if damage != nil && !history.IsDamage(damage) || damage == nil && len(r.histories) == 0 {
		return damage
	}
	repaired, err := history.Repair(path, serial, r.histories)
	if err != nil {
		return err
	}
	r.done = true
	r.tell("rebuilt %s, and took %s and %s (counting environments) from other files", path, count(repaired.Jobs, "finished job"), count(repaired.Blobs, "script"))
	if damage != nil {
		r.tell("any finished job that none of the files had is now unknown")
	}
	if repaired.Original == "" {
		return nil
	}
	if damage == nil {
		return os.Remove(repaired.Original) // the new file has all of it
	}
	r.tell("the original is kept as %s", repaired.Original)
	return nil
}

func (r *repair) mendAccounting() error {
	days, err := accounting.Repair(core.AccountingPath(r.dir), r.logs)
	for _, day := range days {
		r.done = true
		r.tell("of %s, kept %s, and took %d from backups", day.Path, count(day.Kept, "whole line"), day.Added)
		if day.Original != "" {
			r.tell("the original is kept as %s", day.Original)
		}
	}
	return err
}

// tellLostScripts names the waiting jobs that cannot run.
func (r *repair) tellLostScripts() error {
	stored, err := history.Blobs(core.HistoryPath(r.dir))
	if err != nil {
		return err
	}
	lost := func(digest job.Digest) bool { return digest != "" && !stored[digest] && !r.state.Blobs[digest] }
	jobs := stockOf(r.state.State).jobsWhere(func(_ job.ID, s standing) bool {
		return !s.state.Active() && (lost(s.script) || lost(s.env))
	})
	if len(jobs) > 0 {
		r.tell("these jobs still lack their script or environment, and are held when their turn comes: %s; "+
			"repair again with a backup that has them, or delete them and submit them anew", some(jobs))
	}
	return nil
}
