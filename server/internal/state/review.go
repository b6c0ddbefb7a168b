package state

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Reviewer runs the site's hooks for a proposal. That takes time and I/O, so it is not the state's to do.
type Reviewer interface {
	RunHooks(hookrun.Request) hookrun.Result
	// Attributes returns a job as hooks see it.
	Attributes(*job.Job) attr.List
}

// NeedsReview reports whether some hook must see a proposal.
func (p *Proposal) NeedsReview(c *Config) bool {
	has := func(event hooks.Event) bool { return hookrun.Any(c.HookList, event) }
	switch p.door {
	case doorSubmit:
		return has(hooks.QueueJob)
	case doorReserve:
		return has(hooks.ResvSub)
	case doorMove:
		return has(hooks.MoveJob)
	}
	return has(hooks.ModifyJob) || has(hooks.MoveJob) && names(p.settings, "queue", "")
}

// Review shows a parsed proposal to the hooks, and takes their changes. It reads nothing of the state.
func (p *Proposal) Review(by Reviewer) {
	if !p.parsed || p.refusal != nil {
		return
	}
	p.reviewed = true
	switch p.door {
	case doorSubmit:
		p.refusal = p.reviewSubmission(by)
	case doorReserve:
		p.refusal = p.reviewReservation(by)
	case doorMove:
		p.refusal = p.reviewMove(by)
	case doorAlter:
		p.refusal = p.reviewChange(by)
	}
}

func (p *Proposal) reviewSubmission(by Reviewer) error {
	settings := p.spelledOut()
	result, err := inEachQueue(p.queues(), func(queue string) hookrun.Result {
		shown := *p.submission
		shown.Settings = withQueue(settings, queue)
		return by.RunHooks(hookrun.Request{Event: hooks.QueueJob, Job: hookrun.Submitted(&shown, p.config.Catalogue)})
	})
	if err != nil {
		return err
	}
	p.adopt(result.Settings)
	p.settings = slices.DeleteFunc(p.settings, func(s attr.Setting) bool { return s.Op == attr.Unset })
	p.submission.Variables = result.Variables.Apply(p.submission.Variables)
	return nil
}

func (p *Proposal) reviewChange(by Reviewer) error {
	old, queues := by.Attributes(p.was), p.queues()
	moves := len(queues) > 0
	if !moves {
		queues = queuesOf(p.was)
	}
	settings := p.spelledOut()
	result, err := inEachQueue(queues, func(queue string) hookrun.Result {
		request := hookrun.Request{Event: hooks.ModifyJob, JobID: p.jobID(), OldJob: old}
		if moves {
			request.Job = hookrun.Altered(withQueue(settings, queue), p.config.Catalogue)
		} else {
			request.Job, request.OldJob = hookrun.Altered(settings, p.config.Catalogue), hookrun.Moved(old, queue)
		}
		return by.RunHooks(request)
	})
	if err != nil {
		return err
	}
	p.adopt(result.Settings)
	return p.reviewMove(by)
}

// reviewMove is also for a qalter that names another queue, which would else get round a movejob hook.
func (p *Proposal) reviewMove(by Reviewer) error {
	for _, queue := range p.queues() {
		if p.door == doorAlter && slices.Contains(queuesOf(p.was), queue) {
			continue
		}
		old := by.Attributes(p.was)
		moved := hookrun.Changed(old, withQueue(p.spelledOut(), queue), p.config.Catalogue)
		result := by.RunHooks(hookrun.Request{Event: hooks.MoveJob, JobID: p.jobID(), Job: moved, OldJob: old})
		if err := result.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (p *Proposal) reviewReservation(by Reviewer) error {
	shown := *p.reservation
	shown.Resources = p.spelledOut()
	result := by.RunHooks(hookrun.Request{Event: hooks.ResvSub, Job: hookrun.Reserved(&shown, p.config.Catalogue)})
	if err := result.Err(); err != nil {
		return err
	}
	p.adopt(slices.DeleteFunc(slices.Clone(result.Settings), func(s attr.Setting) bool { return s.Name != resourceList }))
	return result.AmendReservation(p.reservation)
}

func (p *Proposal) jobID() string { return p.was.ID.On(p.speller.Server) }

// queues returns those that a proposal names. One that cannot be read is refused later.
func (p *Proposal) queues() []string {
	var queues []string
	for _, setting := range p.settings {
		if setting.Name == "queue" {
			queues, _ = job.ParseQueues(setting.Value, p.speller.Server)
		}
	}
	return queues
}

func withQueue(settings []attr.Setting, queue string) []attr.Setting {
	if queue == "" {
		return settings
	}
	return append(slices.Clip(settings), attr.Setting{Name: "queue", Value: queue})
}

// inEachQueue has the hooks see a job once for each of its queues. One job has one set of attributes,
// so they must accept it in each, and change it alike.
func inEachQueue(queues []string, run func(queue string) hookrun.Result) (hookrun.Result, error) {
	if len(queues) < 2 {
		result := run(strings.Join(queues, ""))
		return result, result.Err()
	}
	var agreed hookrun.Result
	var chosen []string
	for i, queue := range queues {
		result := run(queue)
		if err := result.Err(); err != nil {
			return result, fmt.Errorf("in %s: %w", queue, err)
		}
		if at := slices.IndexFunc(result.Settings, isQueue); at >= 0 {
			queue = result.Settings[at].Value
		}
		chosen = append(chosen, queue)
		changes := slices.DeleteFunc(result.Settings, isQueue)
		if name := firstDifference(agreed.Settings, changes); i > 0 && name != "" {
			return result, api.Errorf(api.HookRejected, "the site's hooks give the job another %s in %s than in %s; set that yourself, or name one queue",
				name, queues[i], queues[0])
		}
		agreed.Settings = changes
		agreed.Variables = slices.Concat(result.Variables, agreed.Variables) // the first queue's win
	}
	if !slices.Equal(chosen, queues) {
		agreed.Settings = withQueue(agreed.Settings, strings.Join(chosen, ","))
	}
	return agreed, nil
}

func isQueue(setting attr.Setting) bool { return setting.Name == "queue" }

func firstDifference(a, b []attr.Setting) string {
	for _, setting := range slices.Concat(a, b) {
		if !slices.Contains(a, setting) || !slices.Contains(b, setting) {
			return setting.FullName()
		}
	}
	return ""
}

// adopt puts the hooks' settings in place of the user's. A hook that rewrites the select of an old form replaces that form.
func (p *Proposal) adopt(hooked []attr.Setting) {
	p.hooked = p.speller.Settings(hooked)
	if p.oldForm.chunks != nil && names(p.hooked, resourceList, "select") {
		p.settings = slices.DeleteFunc(p.settings, func(s attr.Setting) bool {
			def, _ := p.config.Catalogue.Find(s.Key)
			return s.Name == resourceList && (def.PerChunk || s.Key == "nodes" || s.Key == "procs")
		})
		if p.oldForm.place != "" {
			p.settings = append(p.settings, resource("place", p.oldForm.place))
		}
		p.oldForm = oldForm{}
	}
	p.settings = (&hookrun.Result{Settings: p.hooked}).Merge(p.settings)
}

const resourceList = "Resource_List"

func resource(name, value string) attr.Setting {
	return attr.Setting{Name: resourceList, Key: name, Value: value}
}

// asked returns the resources that a proposal names, but for those that do not parse.
func (p *Proposal) asked() selectspec.Resources {
	blank := &job.Job{Spec: &job.Spec{}}
	for _, setting := range p.settings {
		if def, _, err := job.Attributes.Resolve(setting); err == nil && def.Name == resourceList {
			_ = def.Set(blank, setting, p.config.Catalogue) // Admit reports it
		}
	}
	return blank.Spec.Asked
}

// spelledOut adds what a request implies, so that a hook that counts GPUs finds them however they were asked for.
func (p *Proposal) spelledOut() []attr.Setting {
	settings, asked := slices.Clip(p.settings), p.asked()
	chunks := p.oldForm.chunks
	if asked.Has("select") {
		typed, _ := selectspec.Parse(asked.Text("select"), p.config.Catalogue)
		if implied := withImpliedGPUs(typed); implied.String() != typed.String() {
			chunks = implied
		}
	}
	if p.oldForm.place != "" {
		settings = append(settings, resource("place", p.oldForm.place))
	}
	switch {
	case chunks != nil:
		return append(settings, resource("select", withImpliedGPUs(chunks).String()))
	case len(asked.WithImpliedGPU()) > len(asked) && (p.was == nil || !p.was.Spec.Asked.Has("ngpus")):
		return append(settings, resource("ngpus", "1"))
	}
	return settings
}

// oldForm is a proposal's nodes or procs as a select and a place. It is zero if there is none, or that is unsound.
type oldForm struct {
	chunks selectspec.Select
	place  string
}

func (s *State) readOldForm(p *Proposal) oldForm {
	if !names(p.settings, resourceList, "nodes") && !names(p.settings, resourceList, "procs") {
		return oldForm{}
	}
	asked := p.asked()
	perChunk, _ := s.config.split(asked)
	chunks, place, _ := s.config.translateOldForm(asked, perChunk) // Admit reports what is wrong
	return oldForm{s.speller().Chunks(chunks), place}
}
