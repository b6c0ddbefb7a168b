package job

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Succeeded reports whether the job ran to an end of its own with status 0.
func (j *Job) Succeeded() bool {
	return j.End != nil && j.End.Ran && j.End.Status == 0 && !j.End.Deleted
}

// Started returns when the job or its first element began to run, or 0.
func (j *Job) Started() int64 {
	switch {
	case j.Array != nil:
		return j.Array.Started
	case j.Run != nil:
		return j.Run.Started
	}
	return 0
}

func (j *Job) substate() int64 {
	switch {
	case j.Succeeded():
		return 92
	case j.End != nil && (j.End.Deleted || !j.End.Ran):
		return 91
	case j.End != nil:
		return 93
	case j.State == Held && j.Blocked():
		return 22
	}
	return substates[j.State]
}

var substates = [...]int64{Queued: 10, Held: 20, Waiting: 30, Running: 42, Suspended: 43, Exiting: 51, Begun: 70, 255: 0}

func showHolds(j *Job, name string, out *attr.List) {
	holds := j.Holds
	if j.State == Held && j.Blocked() {
		holds |= SystemHold
	}
	out.AddText(name, holds.String())
}

func showUsage(j *Job, name string, out *attr.List) {
	if j.Run == nil {
		return
	}
	used := j.Run.Used
	add := func(key string, value selectspec.Value) { out.AddResource(name, key, value) }
	add("cpupercent", selectspec.Count(used.CPUPercent))
	add("cput", selectspec.Duration(used.CPUMillis/1000).Value())
	if used.GPUs > 0 {
		add("gpu_energy", selectspec.Count(used.GPUJoules))
		add("gpu_mem", selectspec.Kilobytes(used.GPUMem).Value())
		add("gpupercent", selectspec.Count(used.GPUPercent))
	}
	add("mem", selectspec.Kilobytes(used.Mem).Value())
	add("ncpus", selectspec.Count(j.Counts("ncpus")))
	if gpus := j.Counts("ngpus"); gpus > 0 {
		add("ngpus", selectspec.Count(gpus))
	}
	add("vmem", selectspec.Kilobytes(used.VMem).Value())
	add("walltime", selectspec.Duration(used.Walltime).Value())
}

func showResources(j *Job, name string, out *attr.List) {
	out.AddResources(name, j.Spec.Resources)
	if j.Run != nil && j.Run.Walltime > 0 && !j.Spec.Resources.Has("walltime") {
		out.AddResource(name, "walltime", selectspec.Duration(j.Run.Walltime).Value())
	}
}

func showHeld(j *Job, name string, out *attr.List) {
	out.AddResources(name, j.Spec.HeldResources(j.Held()))
}

func showVariables(j *Job, name string, out *attr.List) {
	if j.Shown == nil {
		return
	}
	for _, variable := range j.Shown.Variables {
		key, value, _ := strings.Cut(variable, "=")
		out.Add(name, key, attr.Entry, value)
	}
}

func showEstimate(j *Job, name string, out *attr.List) {
	if j.Shown != nil && j.Shown.EstimatedStart != 0 {
		out.AddTime(name, j.Shown.EstimatedStart)
		(*out)[len(*out)-1].Key = "start_time"
	}
}

// Expired returns the number of elements that are over.
func (a *Array) Expired() int {
	return a.All.Len() - a.Remaining.Len() - int(a.Queued+a.Running+a.Exiting)
}

func (a *Array) stateCount() string {
	return fmt.Sprintf("Queued:%d Running:%d Exiting:%d Expired:%d",
		a.Remaining.Len()+int(a.Queued), a.Running, a.Exiting, a.Expired())
}

func (a *Array) remaining() string {
	if a.Remaining.Len() == a.All.Len() {
		return a.Submitted
	}
	return a.Remaining.String()
}

// WantsMail reports whether the job asks for mail when it is aborted (a), begins (b) or ends (e).
func (j *Job) WantsMail(point rune) bool {
	points := cmp.Or(j.Spec.MailPoints, "a")
	return strings.ContainsRune(points, point) && (!j.ID.IsSubjob() || strings.Contains(points, "j"))
}
