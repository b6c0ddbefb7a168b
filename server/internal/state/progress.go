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

// LastSeq returns the highest number that an event gives to a job or a reservation, or passes over, or else 0.
func (e Event) LastSeq() uint64 {
	last := e.Numbered
	if e.Submitted != nil {
		last = e.Submitted.ID.Seq
	}
	if e.Objects != nil {
		for _, r := range e.Objects.Reservations {
			if r != nil {
				last = max(last, r.Seq)
			}
		}
	}
	return last
}
