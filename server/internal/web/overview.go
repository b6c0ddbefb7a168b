package web

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/state"
	"github.com/kerf-hpc/kerf/server/internal/watch"
)

// overview is what every viewer sees alike. Its form is private to the dashboard.
type overview struct {
	Name    string `json:"name"`
	Time    int64  `json:"time"`
	Exposed bool   `json:"exposed"`
	Private bool   `json:"private"` // users do not see each other's jobs

	GPUs    map[string]int `json:"gpus"` // by state
	Running int            `json:"running"`
	Waiting int            `json:"waiting"`
	Hosts   []host         `json:"hosts"`
	Holders []string       `json:"holders"`
	Idle    []idleCause    `json:"idle"`
	Busy    float64        `json:"busyHours"`
	// Lacking says why the past is not all there. It names no file, since anyone may see the dashboard.
	Lacking string `json:"lacking,omitempty"`
}

type host struct {
	Name   string  `json:"name"`
	Model  string  `json:"model,omitempty"`
	Vnodes []place `json:"vnodes"`
}

// place is a vnode.
type place struct {
	State   string `json:"state"` // free, busy, offline or down
	GPU     bool   `json:"gpu,omitempty"`
	Cores   int    `json:"cores"`
	Held    int    `json:"held,omitempty"` // cores
	Use     *int64 `json:"use,omitempty"`  // the mean of its job's GPUs, in percent
	Jobs    int    `json:"jobs,omitempty"`
	Holder  int    `json:"holder,omitempty"` // from 1, in Holders: the job that has its GPU, or else the first
	Comment string `json:"comment,omitempty"`
}

type idleCause struct {
	Cause string  `json:"cause"`
	Hours float64 `json:"hours"`
	Now   int     `json:"now"`
}

func (s *site) makeOverview(context.Context) (*overview, error) {
	snapshot, err := s.snapshot.get()
	if err != nil {
		return nil, err
	}
	o := &overview{
		Name: snapshot.Name, Time: snapshot.Time, Exposed: s.exposed, Private: private(snapshot),
		GPUs: map[string]int{}, Running: len(snapshot.Active), Hosts: []host{},
	}
	for _, j := range snapshot.Jobs {
		o.Waiting += waitingIn(j)
	}
	o.addHosts(snapshot)
	for _, count := range snapshot.GPUs {
		if o.GPUs[count.State] += count.Count; count.State != "busy" && count.Count > 0 {
			o.idle(count.Cause).Now += count.Count
		}
	}
	past, err := s.idle.get()
	if err != nil || len(past.Faults) > 0 {
		o.Lacking = `Some of this time cannot be read, and is left out; "kerf report idle" says why.`
	}
	for _, row := range past.Rows {
		if hours := row.GPUSeconds / 3600; row.State == "busy" {
			o.Busy += hours
		} else if row.State != api.Unrecorded {
			o.idle(row.Cause).Hours += hours
		}
	}
	slices.SortStableFunc(o.Idle, func(a, b idleCause) int { return cmp.Compare(b.Hours, a.Hours) })
	return o, nil
}

func private(snapshot *watch.Snapshot) bool { return !snapshot.Config.Server.QueryOtherJobs }

// waitingIn returns the jobs that a record stands for and that have yet to start.
func waitingIn(j *job.Job) int {
	switch {
	case j.Array != nil:
		return j.Array.Remaining.Len() + int(j.Array.Queued)
	case j.State.Active():
		return 0
	}
	return 1
}

func (o *overview) idle(cause string) *idleCause {
	i := slices.IndexFunc(o.Idle, func(row idleCause) bool { return row.Cause == cause })
	if i < 0 {
		i, o.Idle = len(o.Idle), append(o.Idle, idleCause{Cause: cause})
	}
	return &o.Idle[i]
}

func (o *overview) addHosts(snapshot *watch.Snapshot) {
	places := make(map[string][]place, len(snapshot.Hosts))
	for _, h := range snapshot.Hosts {
		shown := hostOf(h)
		o.Hosts, places[shown.Name] = append(o.Hosts, shown), shown.Vnodes
	}
	slices.SortFunc(o.Hosts, func(a, b host) int {
		return cmp.Or(cmp.Compare(len(b.Vnodes), len(a.Vnodes)), compareNames(a.Name, b.Name))
	})
	for _, j := range snapshot.Active {
		if j.Run.Paused {
			continue
		}
		if !o.Private {
			o.Holders = append(o.Holders, j.ID.String()+" "+j.Name+" of "+j.Spec.User)
		}
		for _, chunk := range j.Run.Placement {
			for _, slice := range chunk.Slices {
				if vnodes := places[chunk.Host]; slice.Vnode < len(vnodes) {
					vnodes[slice.Vnode].hold(j, slice.CPUs, slice.GPUs > 0, len(o.Holders))
				}
			}
		}
	}
}

func hostOf(h *state.Host) host {
	shown := host{Name: h.Hardware.Name, Vnodes: make([]place, len(h.Hardware.Vnodes))}
	for i, v := range h.Hardware.Vnodes {
		offline, comment := h.Offline(i)
		p := place{State: "free", GPU: v.GPU != nil, Cores: v.CPUs, Comment: comment}
		if h.Down {
			p.State = "down"
		} else if offline {
			p.State = "offline"
		}
		if shown.Vnodes[i] = p; p.GPU {
			shown.Model = v.GPU.Model
		}
	}
	return shown
}

func (p *place) hold(j *job.Job, cores int, gpu bool, holder int) {
	p.Held += cores
	p.Jobs++
	if p.State == "free" && (gpu || !p.GPU) {
		p.State = "busy"
	}
	if gpu || p.Holder == 0 {
		p.Holder = holder
	}
	if gpu && holder > 0 && j.Run.Used.GPUs > 0 {
		p.Use = &j.Run.Used.GPUPercent
	}
}

// compareNames puts gpu9 before gpu10.
func compareNames(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
