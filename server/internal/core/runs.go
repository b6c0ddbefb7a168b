package core

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// run is what the hosts have said of a running job. None of it is stored: they say it again to each new leader.
type run struct {
	id    job.RunID
	hosts []string // the first runs the script
	parts map[string]*part
	ready int // hosts after the first that can take tasks
	over  int
	// launch gives the encoded job. It is kept until the first host has been sent it.
	launch   func() ([]byte, error)
	bytes    int // about what launch gives
	vetting  bool
	idleNote string
	// ran and prepared are the seconds that this leader has seen it run, and wait for its script to begin.
	ran, prepared int64
}

// part is a run on one host.
type part struct {
	status     momapi.RunStatus
	reportedAt int64
	known      bool  // the host has reported it
	sent       int32 // the revision last sent
	queued     bool  // its Start waits in leader.launches
	over       bool
	abandoned  bool // over only because its host is down
}

const (
	nothingSent = -1
	// closing is the revision that ends a run's other parts once one is over. It is above any that the state gives.
	closing = 1 << 30
	// dismissed is the revision that ends a run which the server has no place for.
	dismissed = math.MaxInt32
)

func (r *run) first() *part { return r.parts[r.hosts[0]] }

func (r *run) begun() bool { return r.first().status.Phase >= momapi.Running }

func (l *leader) partOf(id job.RunID, host string) *part {
	if r := l.runs[id.Job]; r != nil && r.id == id {
		return r.parts[host]
	}
	return nil
}

// follow acts on a run that has begun or changed in the state. It reports whether that ended it.
func (l *leader) follow(now int64, id job.ID) (ended bool) {
	defer job.Blame(id)
	j := l.state.Job(id)
	if j == nil || !j.State.Active() {
		return false
	}
	r := l.runs[id]
	if r == nil {
		r = &run{id: job.RunID{Job: id, Run: j.RunCount}, hosts: j.Run.Placement.Hosts(), parts: map[string]*part{}}
		for _, host := range r.hosts {
			r.parts[host] = &part{sent: nothingSent}
		}
		l.runs[id] = r
	}
	if j.Run.Vetting {
		return l.vet(now, r, j)
	}
	for _, host := range r.hosts {
		if p := r.parts[host]; !p.over && j.Run.Stop != nil && j.Run.Stop.Abandon && l.isDown(host) {
			p.over, p.abandoned = true, true
			r.over++
		}
	}
	l.steerAll(r)
	return l.conclude(now, r)
}

// want returns what every host of a run should do. Once one has ended its part, the others end theirs.
func (l *leader) want(r *run) momapi.Want {
	current := l.state.Job(r.id.Job).Run
	want := momapi.Want{ID: r.id, Revision: current.Revision, Walltime: current.Walltime, Paused: current.Paused, Stop: current.Stop}
	if want.Stop == nil && r.over > 0 {
		want.Revision, want.Stop = closing, &job.Stop{Cause: job.Deleted, Grace: l.killDelay(r)}
	}
	want.Paused = want.Paused && want.Stop == nil // a frozen job could not act on SIGTERM
	return want
}

func (l *leader) killDelay(r *run) int64 {
	return l.state.Config().Queues[l.state.Job(r.id.Job).Queue].KillDelay
}

func (l *leader) steerAll(r *run) {
	for _, host := range r.hosts {
		l.steer(r, host)
	}
}

// steer sends one host what it lacks. The first host starts last, so that a job starts on all its hosts or on none.
func (l *leader) steer(r *run, host string) {
	p, want, current := r.parts[host], l.want(r), l.state.Job(r.id.Job).Run
	// A host may have counted revisions that a restored server has lost.
	heeded := p.known && p.status.Revision >= want.Revision && (!current.FromBackup || want.Stop == nil)
	switch {
	case p.over || l.heard[host] == 0 || current.Vetting:
	case p.sent >= want.Revision || heeded:
	case p.known || want.Stop != nil || p.sent != nothingSent:
		p.sent = want.Revision
		l.command(host).Wants = append(l.command(host).Wants, want)
	case current.FromBackup:
	case host != r.hosts[0] || r.ready == len(r.hosts)-1:
		p.sent = want.Revision
		l.queueStart(r, host)
	}
}

// update takes in one host's word on a run.
func (l *leader) update(now int64, r *run, host string, status momapi.RunStatus) {
	defer job.Blame(r.id.Job)
	p := r.parts[host]
	if p.over || status.Phase < p.status.Phase {
		return
	}
	moved := status.Phase > p.status.Phase
	p.status, p.reportedAt, p.known = status, now, true
	switch {
	case !moved:
	case status.Phase >= momapi.Ended:
		p.over = true
		if r.over++; r.over == 1 {
			l.steerAll(r)
		}
		l.conclude(now, r)
	case host == r.hosts[0]:
		l.wake(r.id.Job)
	default:
		r.ready++
		l.steer(r, r.hosts[0])
	}
}

// conclude records the end of a run once no host has any of it left.
func (l *leader) conclude(now int64, r *run) bool {
	if r.over < len(r.hosts) {
		return false
	}
	j := l.state.Job(r.id.Job)
	cause := r.cause(j.Run)
	outcome := state.Outcome{
		ID: j.ID, Status: cause.status.Status, Used: r.used(), Session: r.first().status.Session, Dir: r.first().status.Dir,
		Comment: r.comments(), Retry: cause.status.Retry, Spent: cause.status.Spent,
		Heeded: j.Run.Stop != nil && (cause.abandoned || cause.status.Revision >= j.Run.Stop.Since),
	}
	switch {
	case cause.abandoned:
		outcome.Status = job.ExitHostLost
	case cause.status.Revision == dismissed && j.Run.Stop == nil:
		l.state.LoseRun(now, j, "its host ended it while the server had no record of it")
		outcome.Heeded = true
	case cause.status.Status == job.ExitHostLost && j.Run.Stop == nil:
		l.state.LoseRun(now, j, cmp.Or(outcome.Comment, "its host failed"))
		outcome.Heeded = true
	case cause.status.Status == job.ExitHostLost:
		outcome.Heeded = true
	}
	l.endRun(now, r, outcome)
	for _, host := range r.hosts {
		command := l.command(host)
		command.Forget = append(command.Forget, r.id)
		// What kept it from starting may be a run that the server does not know the host to have.
		command.Introduce = command.Introduce || r.parts[host].status.Retry
	}
	return true
}

func (l *leader) endRun(now int64, r *run, outcome state.Outcome) {
	delete(l.runs, outcome.ID)
	l.state.EndRun(now, outcome)
	l.log.Debug("run ended", "run", r.id, "status", outcome.Status)
}

// cause returns the part whose end is the run's: the first host's, unless that only followed another's failure.
func (r *run) cause(current *job.Run) *part {
	first := r.first()
	if current.Stop != nil || first.status.Revision < closing {
		return first
	}
	for _, host := range r.hosts[1:] {
		if p := r.parts[host]; p.status.Revision < closing {
			return p
		}
	}
	return first
}

// used sums the use of all hosts. The time is the script's.
func (r *run) used() (sum job.Usage) {
	for _, p := range r.parts {
		sum = sum.Plus(p.status.Used)
	}
	sum.Walltime = max(r.first().status.Used.Walltime, 0)
	return sum
}

const mostComments = 3

func (r *run) comments() string {
	var comments []string
	for _, host := range r.hosts {
		if comment := r.parts[host].status.Comment; comment != "" && len(comments) < mostComments && !slices.Contains(comments, comment) {
			comments = append(comments, comment)
		}
	}
	return strings.Join(comments, "; ")
}

// live returns a job with what its hosts have reported since it started.
func (l *leader) live(now int64, j *job.Job) *job.Job {
	r := l.runs[j.ID]
	if r == nil || r.id.Run != j.RunCount {
		return j
	}
	shown, current, first := *j, *j.Run, r.first()
	current.Used, current.Session, current.Dir = r.used(), first.status.Session, first.status.Dir
	if first.status.Phase == momapi.Running && !current.Paused {
		current.Used.Walltime += now - first.reportedAt
	}
	for _, note := range [...]string{r.comments(), r.idleNote} {
		if note != "" && j.State != job.Exiting {
			shown.Comment += "; " + note
		}
	}
	shown.Run = &current
	return &shown
}

// liveRuns returns the running jobs in order, with what their hosts have reported. It keeps each view short.
func (l *leader) liveRuns() ([]*job.Job, error) {
	var ids []job.ID
	err := l.view(func(int64) error {
		ids = slices.Collect(maps.Keys(l.runs))
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(ids, job.ID.Compare)
	jobs := make([]*job.Job, 0, len(ids))
	err = l.viewEach(len(ids), func(now int64, i int) {
		if l.runs[ids[i]] != nil {
			jobs = append(jobs, l.live(now, l.state.Job(ids[i])))
		}
	})
	return jobs, err
}
