package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
)

// Request is a submission, once hooks have seen it.
type Request struct {
	*api.Submission
	Hooked      []attr.Setting // those of its Settings that hooks made
	Script, Env Blob           // with no Content if it is already stored
}

// Submit queues a new job, and returns it with any warnings.
func (s *State) Submit(now int64, caller Caller, request Request) (*job.Job, []string, error) {
	j := &job.Job{
		ID: job.ID{Seq: s.nextSeq(), Index: job.Single}, Name: "STDIN", Created: now, Modified: now,
		Arguments: request.Arguments, Script: request.Script.Digest, Env: request.Env.Digest,
		Spec: &job.Spec{
			Server: s.name, User: caller.User, Groups: caller.Groups, Host: caller.Host, WorkDir: request.WorkDir,
			Project: job.DefaultProject, Command: request.Command, Terminal: request.Terminal,
		},
	}
	if len(caller.Groups) > 0 {
		j.Spec.Group = caller.Groups[0]
	}
	if err := s.checkSubmitter(caller, j.Spec); err != nil {
		return nil, nil, err
	}
	if err := s.set(caller, j, request.Settings, request.Hooked); err != nil {
		return nil, nil, err
	}
	if j.Array != nil {
		j.ID.Index = job.WholeArray
	}
	j.Queue = cmp.Or(j.Queue, s.config.Server.DefaultQueue)
	j.Spec.Origin, j.Spec.NoRerun = j.Queue, j.Spec.NoRerun || j.Spec.Terminal != nil
	if err := s.checkJob(j); err != nil {
		return nil, nil, err
	}
	warnings, err := s.admit(j)
	if err != nil {
		return nil, nil, err
	}
	others, err := s.link(caller, j)
	if err != nil {
		return nil, nil, err
	}
	for _, blob := range [...]Blob{request.Script, request.Env} {
		if blob.Content != nil {
			s.emit(Event{Time: now, Blob: &blob})
		}
	}
	j.Spec = s.specs.share(j.Spec)
	s.emit(Event{Time: now, Submitted: (*job.Shared)(j)})
	for _, other := range others {
		s.replace(now, other)
	}
	return j, append(warnings, advise(j)...), nil
}

func (s *State) nextSeq() uint64 { return max(s.lastSeq+1, uint64(s.config.Server.NextJobNumber)) }

func (s *State) checkSubmitter(caller Caller, spec *job.Spec) error {
	server := s.config.Server
	switch {
	case (caller.UID == 0 || caller.User == "root") && !caller.Founder && !config.Matches(server.Roots, caller.User, caller.Host):
		return api.Errorf(api.BadUser, "Bad UID for job execution: root may not run jobs; submit as another user, or add root to the server's acl_roots")
	case int64(s.jobs.count) >= server.MaxUnfinished:
		return api.Errorf(api.TooManyJobs, "the server has reached its max_unfinished_jobs, %d; submit again when some have ended, or use an array", server.MaxUnfinished)
	}
	return checkACLs(server.Rules, spec, "the server")
}

// set applies settings to a job that has a Spec of its own.
func (s *State) set(caller Caller, j *job.Job, settings, hooked []attr.Setting) error {
	holds := j.Holds
	for _, typed := range settings {
		def, setting, err := job.Attributes.Resolve(typed)
		byHook := slices.Contains(hooked, typed)
		switch {
		case err != nil:
			return api.Errorf(api.UnknownAttribute, "Undefined attribute %v", err)
		case def.Set == nil || def.Access > caller.Access && !byHook:
			return readOnly(def.Name, def.Set == nil, def.Access)
		case j.State.Active() && (!def.WhileRunning || def.Keyed && !strings.EqualFold(setting.Key, "walltime")):
			return api.Errorf(api.JobRunning, "Cannot modify attribute while job running  %s", setting.FullName())
		}
		if err := def.Set(j, setting, s.config.Catalogue); err != nil {
			return badSetting(setting, err)
		}
		if (j.Holds^holds)&^job.UserHold != 0 && !byHook {
			if err := caller.Need(attr.Operator, "change holds other than u"); err != nil {
				return err
			}
		}
		holds = j.Holds
	}
	return nil
}

func readOnly(name string, never bool, access attr.Access) error {
	cause := fmt.Sprintf("only %ss may set it", access)
	if never {
		cause = "the server sets it"
	}
	return api.Errorf(api.ReadOnly, "Cannot set attribute, read only or insufficient permission  %s: %s", name, cause)
}

func badSetting(setting attr.Setting, cause error) error {
	if errors.Is(cause, attr.ErrUnknownResource) {
		detail := strings.TrimPrefix(cause.Error(), "Unknown resource ")
		return api.Errorf(api.UnknownResource, "Unknown resource %.200s: no resource is named %s", setting.FullName(), detail)
	}
	return api.Errorf(api.BadValue, "Illegal attribute or resource value %s: %v", setting.FullName(), cause)
}

// checkJob refuses attributes that are sound one by one, but not together.
func (s *State) checkJob(j *job.Job) error {
	spec, isArray := j.Spec, j.ID.Index != job.Single
	switch {
	case j.Bulk() > job.MaxBulk:
		return api.Errorf(api.OverLimit, "the job's command and attributes are over the limit of %d MiB; keep data in a file of its own", job.MaxBulk>>20)
	case j.Queue == "":
		return api.Errorf(api.NoDefaultQueue, "No default queue specified; name one with -q")
	case len(spec.Groups) > 0 && !slices.Contains(spec.Groups, spec.Group):
		return api.Errorf(api.BadValue, "Bad GID for job execution: %s is not in group %+.40q; group_list takes one of %s", spec.User, spec.Group, strings.Join(spec.Groups, ", "))
	case spec.Terminal != nil && !spec.NoRerun:
		return api.Errorf(api.BadValue, "an interactive job cannot be rerunnable")
	case isArray && spec.Terminal != nil:
		return api.Errorf(api.BadValue, "interactive job can not be array job; leave out -I or -J")
	case !isArray && spec.MaxRunning != 0:
		return api.Errorf(api.BadValue, "max_run_subjobs is for arrays; add -J, or leave it out")
	case j.Array != nil && s.Job(j.ID) == nil && int64(j.Array.All.Len()) > s.config.Server.MaxArraySize:
		return api.Errorf(arrayTooLarge, "Array job exceeds server or queue size limit: it has %d elements, and max_array_size is %d; split it",
			j.Array.All.Len(), s.config.Server.MaxArraySize)
	}
	return nil
}

const arrayTooLarge api.Code = 15107

// advise returns warnings about a job that will run, though perhaps not as its owner thinks.
func advise(j *job.Job) (warnings []string) {
	if checkpoint := j.Spec.Checkpoint; checkpoint != "" && checkpoint != "n" && checkpoint != "u" {
		warnings = append(warnings, "no job is checkpointed, so -c has no effect; use -W warn=USR1@300 to save work in time")
	}
	for _, path := range slices.Compact([]string{j.Output, j.Error}) {
		shared := path != "" && path != "/dev/null" && !strings.HasSuffix(path, "/") && !strings.Contains(path, job.IndexMark)
		if j.Array != nil && j.Array.All.Len() > 1 && shared {
			warnings = append(warnings, fmt.Sprintf("all elements write to %q; put %s in its name, or give a folder", path, job.IndexMark))
		}
	}
	return warnings
}
