package server

import (
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/core"
	"github.com/kerf-hpc/kerf/server/internal/journal"
	"github.com/kerf-hpc/kerf/server/internal/members"
)

// Forecast says what a restore or a salvage would do to a folder.
type Forecast struct {
	About    string   // what it goes back to
	Discards []string // what is lost or undone
	Notes    []string
}

func (f *Forecast) discard(names []string, format string) {
	if len(names) > 0 {
		f.Discards = append(f.Discards, fmt.Sprintf(format, some(names)))
	}
}

// discardNumbers tells of what was submitted after the state that is kept.
func (f *Forecast) discardNumbers(kept, highest uint64) {
	switch {
	case highest == kept+1:
		f.Discards = append(f.Discards, fmt.Sprintf("the job or reservation numbered %d, which came later", highest))
	case highest > kept:
		f.Discards = append(f.Discards, fmt.Sprintf("the jobs and reservations numbered %d to %d, which came later", kept+1, highest))
	}
	f.Notes = append(f.Notes, fmt.Sprintf("new jobs are numbered from %d, or higher if a host has seen that", max(kept, highest)+1))
}

func moment(unix int64) string { return time.Unix(unix, 0).Format("2006-01-02 15:04:05 MST") }

// ForecastRestore reads a whole backup, and compares it with what a folder holds. It changes nothing.
func ForecastRestore(dir, backup string, running bool) (forecast Forecast, err error) {
	var survey core.Survey
	var damage string
	err = journal.ReadBackup(backup, func(export io.Reader) (err error) {
		damage, err = core.DamageIn(export)
		return err
	}, &survey)
	if err != nil {
		return forecast, err
	}
	old := stockOf(survey.State)
	forecast.About = fmt.Sprintf("the backup has %s as it was at %s, with %s", old.name, moment(old.time), count(old.unfinished(), "unfinished job"))
	if damage != "" {
		forecast.Notes = append(forecast.Notes, "the backup is not whole: its history "+damage)
	}
	forecast.discardNumbers(old.lastSeq, highestJob(dir))
	if err := forecast.keepOut(dir, &old.members); err != nil {
		return forecast, err
	}
	if !HasStore(dir) {
		forecast.Notes = append(forecast.Notes, "later jobs that no host was sent are unknown here, so their numbers can repeat; the server's next_job_number skips past them")
		return forecast, nil
	}
	survey = core.Survey{}
	if !allHarmless(checkJournal(dir, running, &survey)) || journalGone(dir) != nil {
		forecast.Discards = append(forecast.Discards, `whatever else has changed since, which cannot all be listed, since the store is damaged; see "kerf doctor"`)
	}
	if survey.State != nil && survey.State.Name() != "" {
		forecast.compare(old, stockOf(survey.State))
	}
	forecast.Notes = append(forecast.Notes, "the present store is kept in "+filepath.Join(dir, asidePrefix+"*"))
	return forecast, nil
}

// keepOut repeats the folder's revocations in a backup's registry, as the restored server will.
func (f *Forecast) keepOut(dir string, registry *members.Registry) error {
	_, revoked, err := loadKept(dir)
	if err != nil {
		return err
	}
	var change members.Change
	revoked.repeat(*registry, &change)
	registry.Apply(change)
	var names []string
	for _, barred := range change.Bar {
		names = append(names, barred.Host.Name)
	}
	if len(names) > 0 {
		f.Notes = append(f.Notes, "hosts that were revoked since stay out: "+some(names))
	}
	return nil
}

func (f *Forecast) compare(old, now stock) {
	mine, its := originOf(now.members), originOf(old.members)
	if now.name != old.name || mine != "" && its != "" && mine != its {
		f.Discards = append(f.Discards, fmt.Sprintf("all of another cluster, %s, with %s", now.name, count(now.unfinished(), "unfinished job")))
		return
	}
	if now.time < old.time { // as after damage, or an earlier restore
		return
	}
	later := func(id job.ID) bool {
		_, known := old.jobs[id]
		return !known
	}
	f.discard(now.jobsWhere(func(id job.ID, s standing) bool { return later(id) && s.running }), "later jobs that are running, and will be ended: %s")
	f.discard(now.jobsWhere(func(id job.ID, s standing) bool { return later(id) && !s.running }), "later jobs that are waiting: %s")
	f.discard(old.jobsWhere(func(id job.ID, _ standing) bool {
		_, unfinished := now.jobs[id]
		return !unfinished
	}), "the end or deletion of jobs that come back, and may run again: %s")
	startedSince := func(id job.ID, s standing) bool {
		return !later(id) && s.running && (!old.jobs[id].running || s.runs > old.jobs[id].runs)
	}
	f.discard(now.jobsWhere(startedSince), "the start of running jobs, which will be ended and wait again, held if they have -r n: %s")
	f.discard(now.jobsWhere(func(id job.ID, s standing) bool { return !later(id) && !startedSince(id, s) && s != old.jobs[id] }), "changes to these jobs: %s")
	f.discard(changedSettings(old, now), "changes to %s")
	f.discard(membersOnlyIn(now, old), "the joining of hosts, which must join again with a token that the backup has, or a new one: %s")
	f.discard(membersOnlyIn(old, now), "the revoking of keys, which will be let in again: %s")
}

// ForecastSalvage says what Salvage would keep of a stopped server's journal. It changes nothing.
func ForecastSalvage(dir string) (forecast Forecast) {
	var survey core.Survey
	faults := journal.Check(daemon.StateDir(dir), &survey)
	var kept stock
	forecast.About = "nothing of the journal can be read, so no job and no setting is kept"
	if survey.State != nil && survey.State.Name() != "" {
		kept = stockOf(survey.State)
		forecast.About = fmt.Sprintf("the journal has %s as it was at %s, with %s", kept.name, moment(kept.time), count(kept.unfinished(), "unfinished job"))
	}
	forecast.discardNumbers(kept.lastSeq, highestJob(dir))
	if !allHarmless(faults) || journalGone(dir) != nil {
		forecast.Discards = append(forecast.Discards, "every change after that; jobs that ended later may run again")
		forecast.Notes = append(forecast.Notes, "jobs that have ended stay in the history")
	}
	return forecast
}
