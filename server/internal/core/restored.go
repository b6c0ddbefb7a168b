package core

// hostsGraceSeconds is how long a restored server waits for its hosts before it numbers new jobs.
const hostsGraceSeconds = 15

// noteRestore begins a term. After a restore, hosts may know of jobs that neither the backup nor the folder has seen.
func (l *leader) noteRestore() {
	fresh := l.state.NoteRestore(l.since, l.options.RestoredAt)
	l.state.SkipJobNumbers(l.since, l.options.HighestJob)
	l.chores.unheard = map[string]bool{}
	if fresh {
		for name := range l.state.Hosts() {
			l.chores.unheard[name] = true
		}
	}
	l.awaitHosts(l.since)
}

// awaitHosts lets new jobs in once every host has reported, or has had its time.
func (l *leader) awaitHosts(now int64) {
	unheard := l.chores.unheard
	if unheard == nil || len(unheard) > 0 && now-l.since < hostsGraceSeconds {
		return
	}
	if len(unheard) > 0 {
		l.log.Warn("taking new jobs, though some hosts have not said which job numbers they have seen", "hosts", len(unheard))
	}
	l.chores.unheard = nil
	close(l.numbered)
}

// awaitNumbers returns once a request may be given a job number.
func (r *request) awaitNumbers() error {
	select {
	case <-r.numbered:
		return nil
	case <-r.ctx.Done():
		return errNotLeading
	}
}
