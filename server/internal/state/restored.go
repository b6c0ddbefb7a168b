package state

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
