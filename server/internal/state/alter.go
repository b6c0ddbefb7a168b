package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/server/internal/sched"
)

// editable returns a copy of a job that has a Spec of its own.
func editable(j *job.Job) *job.Job {
	edited, spec := *j, *j.Spec
	edited.Spec = &spec
	return &edited
}

// replace stores an edited job. Its run and its array's progress are not the editor's to change.
func (s *State) replace(now int64, edited *job.Job) {
	j := *edited
	j.Run, j.Array = nil, nil
	s.emit(Event{Time: now, Altered: &j})
}

func (s *State) applyAltered(now int64, j job.Job) {
	was := s.Job(j.ID)
	j.Spec, j.Run, j.Array, j.Modified = s.specs.share(j.Spec), was.Run, was.Array, now
	s.watch(&j, was.Depend...)
	if !was.State.Active() {
		if settled := s.settle(now, j); j.Array != nil {
			s.passDown(now, settled)
		}
		return
	}
	s.put(&j)
	if walltime := j.Spec.Walltime(); walltime != was.Spec.Walltime() {
		retimed := s.revise(now, j.ID)
		retimed.Run.Walltime = walltime
		s.sched.Retime(now, j.ID, walltime)
		s.putRun(retimed)
	}
}

// Alter changes a job's attributes. The result is checked like a new job.
func (s *State) Alter(now int64, caller Caller, name string, settings, hooked []attr.Setting) error {
	was, err := s.Commanded(caller, name)
	if err != nil {
		return err
	}
	j, others, err := s.altered(caller, was, settings, hooked)
	if err != nil {
		return err
	}
	for _, changed := range append(others, j) {
		s.replace(now, changed)
	}
	return nil
}

// TryAlter returns a waiting job as the scheduler would see it after its owner's qalter, and changes nothing.
func (s *State) TryAlter(id job.ID, settings []attr.Setting) (sched.Job, error) {
	was := s.Job(id)
	if was == nil {
		return sched.Job{}, UnknownJob()
	}
	j, _, err := s.altered(Caller{Caller: api.Caller{User: was.Spec.User}}, was, settings, nil)
	if err != nil {
		return sched.Job{}, err
	}
	return s.candidate(j), nil
}

func names(settings []attr.Setting, name, key string) bool {
	return slices.ContainsFunc(settings, func(setting attr.Setting) bool {
		return strings.EqualFold(setting.Name, name) && (key == "" || strings.EqualFold(setting.Key, key))
	})
}

func (s *State) altered(caller Caller, was *job.Job, settings, hooked []attr.Setting) (j *job.Job, others []*job.Job, err error) {
	switch {
	case was.ID.IsSubjob():
		return nil, nil, wholeArrayOnly(was.ID)
	case was.State == job.Exiting:
		return nil, nil, badState("it is ending")
	case names(settings, "array_indices_submitted", ""):
		return nil, nil, api.Errorf(api.ReadOnly, "an array's indices cannot change; delete elements with qdel, or submit another array")
	case names(settings, "block", ""):
		return nil, nil, api.Errorf(api.ReadOnly, "only qsub can wait for a job, so block cannot change; use -W depend=afterany:%s on a job that blocks", was.ID)
	}
	j = editable(was)
	j.Spec.Asked = s.config.makeRoom(j.Spec, settings)
	if err := s.set(caller, j, settings, hooked); err != nil {
		return nil, nil, err
	}
	if j.Name != was.Name { // as in PBS, its files keep the names that qstat has shown
		j.Output, j.Error = cmp.Or(j.Output, was.OutputPath()), cmp.Or(j.Error, was.ErrorPath())
	}
	if err := s.checkJob(j); err != nil {
		return nil, nil, err
	}
	if was.State.Active() {
		return j, nil, s.retime(caller, was, j)
	}
	if _, err := s.admit(j); err != nil {
		return nil, nil, err
	}
	if !names(settings, "comment", "") && j.Holds == 0 && j.Array == nil {
		j.Comment = ""
	}
	if names(settings, "depend", "") {
		others, err = s.link(caller, j)
	}
	return j, others, err
}

// makeRoom drops the old form of a request when settings bring a new one, as select after "-l ncpus=4".
func (c *Config) makeRoom(spec *job.Spec, settings []attr.Setting) selectspec.Resources {
	asked := spec.Asked
	sets := func(key string) bool { return names(settings, "Resource_List", key) }
	switch {
	case sets("select"):
		_, asked = c.split(asked.Without("nodes").Without("procs"))
	case sets("nodes") || sets("procs"):
		asked = asked.Without("select").Without("place").Without("nodes").Without("procs")
	case sets("place"): // which goes only with a select, so the job takes the one that it shows
		_, asked = c.split(asked.Without("nodes").Without("procs"))
		asked = asked.With("select", selectspec.Label(spec.Resources.Text("select")))
	}
	if sets("walltime") {
		asked = asked.Without("min_walltime").Without("max_walltime")
	}
	return asked
}

// retime checks a running job's new walltime, and lists it.
func (s *State) retime(caller Caller, was, j *job.Job) error {
	walltime, asked := j.Spec.Asked.Get("walltime")
	if !asked || walltime.N == was.Spec.Walltime() {
		return nil
	}
	if was.Run.Walltime != 0 && walltime.N > was.Run.Walltime {
		if err := caller.Need(attr.Operator, "raise the walltime of a running job"); err != nil {
			return err
		}
	}
	j.Spec.Resources = j.Spec.Resources.Without("min_walltime").Without("max_walltime").With("walltime", walltime).Sorted()
	if err := cmp.Or(checkValues(j.Spec.Resources), s.checkBudget(j)); err != nil || caller.Privileged() {
		return err
	}
	return s.config.checkBounds(j.Spec.Resources, s.config.Queues[j.Queue])
}
