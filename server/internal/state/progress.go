package state

// Progress is how far a cluster has come, for comparing the state with the files that are kept beside it.
type Progress struct {
	LastSeq uint64 // of the last job or reservation
	Serial  uint64 // of the last accounting record; it rises whenever a job is submitted or ends
}

// Progress returns how far the state has come.
func (s *State) Progress() Progress { return Progress{s.lastSeq, s.serial} }

// Progress returns how far the stored state had come, without loading it.
func (stored *Stored) Progress() Progress { return Progress{stored.head.LastSeq, stored.head.Serial} }
