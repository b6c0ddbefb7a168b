package core

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
)

const (
	// hostsGraceSeconds is how long a restored server waits for its hosts before it numbers or starts jobs.
	hostsGraceSeconds = 15
	// A term that begins so soon after a restore waits too, since the last may have ended before the hosts were heard.
	recentRestoreSeconds = 300
)

// noteRestore begins a term. After a restore, hosts may know of jobs that neither the backup nor the folder has seen.
// The state was last changed at storedAt.
func (l *leader) noteRestore(storedAt int64) {
	fresh := l.state.NoteRestore(l.since, l.options.RestoredAt)
	l.state.SkipJobNumbers(l.since, l.options.HighestJob)
	l.chores.unheard, l.chores.skippedFor = map[string]bool{}, map[string]bool{}
	if fresh {
		l.holdRunSince(storedAt)
	}
	if fresh || l.since-l.options.RestoredAt < recentRestoreSeconds {
		for name := range l.state.Hosts() {
			l.chores.unheard[name] = true
		}
	}
	l.awaitHosts(l.since)
}

// holdRunSince holds the jobs that may run only once, and that the logs show to have started since the backup.
func (l *leader) holdRunSince(backupAt int64) {
	for _, logs := range append(slices.Clip(l.options.FormerLogs), l.path(accountingDir)) {
		// Its only errors would be those of this function.
		_, _ = accounting.ReadOwn(logs, backupAt, func(entry *accounting.Entry) error {
			if entry.Kind != accounting.Started || entry.Time() < backupAt {
				return nil
			}
			if ref, err := job.ParseRef(string(entry.Job)); err == nil && ref.IsOn(l.name) {
				l.state.HoldRunBefore(l.since, idOf(ref))
			}
			return nil
		})
	}
}

// hearHighestJob believes a host once in a term, and only so far, or a broken one could use up all numbers.
func (l *leader) hearHighestJob(now int64, host string, highest uint64) {
	const mostSkipped = 100_000_000
	last := l.state.Progress().LastSeq
	if highest > last && !l.chores.skippedFor[host] {
		l.chores.skippedFor[host] = true
		l.log.Warn("a host has seen later jobs than this server", "host", host, "its_highest", highest, "last", last)
		l.state.SkipJobNumbers(now, min(highest, last+mostSkipped))
	}
	delete(l.chores.unheard, host)
	l.awaitHosts(now)
}

// awaitHosts lets jobs be numbered and started once every host has reported, or has had its time.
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

// awaitsHosts reports whether hosts may still run jobs that the restored state takes to be waiting.
func (l *leader) awaitsHosts() bool { return l.chores.unheard != nil }

// awaitNumbers returns once a request may be given a job number.
func (r *request) awaitNumbers() error {
	select {
	case <-r.numbered:
		return nil
	case <-r.ctx.Done():
		return errNotLeading
	}
}

// idOf returns the job or the one element that a log names.
func idOf(ref job.Ref) job.ID {
	if ref.Indices == nil {
		return ref.ID
	}
	return ref.ID.Subjob(ref.Indices[0].First)
}
