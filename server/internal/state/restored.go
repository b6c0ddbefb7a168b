package state

import "github.com/kerf-hpc/kerf/internal/job"

const (
	// mostJobNumber is PBS's greatest, and more than a host can honestly have seen.
	mostJobNumber = 999_999_999_999
	// revisionLeap is more changes than a run can have had since a backup.
	revisionLeap = 1 << 20
)

// SkipJobNumbers makes sure that no later job gets a number up to one that has been used.
func (s *State) SkipJobNumbers(now int64, used uint64) {
	if used > s.lastSeq && used <= mostJobNumber && !s.inFormat1() {
		s.emit(Event{Time: now, Numbered: used})
	}
}

// NoteRestore records, once, that the cluster was brought back from a backup at some time. It reports whether that is news.
func (s *State) NoteRestore(now, at int64) bool {
	if at <= s.restored || s.inFormat1() {
		return false
	}
	s.emit(Event{Time: now, Restored: at})
	return true
}

// applyRestored marks the runs that the backup had. Their hosts have gone on without this state.
func (s *State) applyRestored(now, at int64) {
	s.restored = at
	for _, active := range s.Active() {
		if active.Run.Vetting {
			continue // no host had heard of it
		}
		j := s.revise(now, active.ID)
		j.Run.FromBackup = true
		j.Run.Revision += revisionLeap
		s.putRun(j)
	}
}

// IsAhead reports whether a run is one that the state has yet to start, which only a restore can bring about.
func (s *State) IsAhead(run job.RunID) bool {
	j := s.Job(run.Job)
	return s.restored != 0 && (j == nil || j.RunCount < run.Run)
}

const ranBefore = "Held, since it has -r n and had started before the server was restored from a backup; qrls runs it again"

// HoldRunBefore holds a waiting job that is not rerunnable, for a run that a restore has made the state forget.
// For an element that has no record, it holds the array.
func (s *State) HoldRunBefore(now int64, id job.ID) {
	j := s.Job(id)
	if array := s.Job(id.Parent()); id.IsSubjob() && j == nil && array != nil && array.Array.Remaining.Has(id.Index) {
		j = array
	}
	isArray := id.Index == job.WholeArray // whose start says nothing of the elements that wait
	if j == nil || isArray || !j.Spec.NoRerun || j.State.Active() || j.Comment == ranBefore {
		return
	}
	held := *j
	held.Holds, held.Comment = held.Holds|job.UserHold, ranBefore
	s.amend(now, held)
}
