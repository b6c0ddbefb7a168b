package core

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/vnode"
)

// modelHost does what package momapi asks of a MOM, on the world's clock and with no process.
type modelHost struct {
	*world
	hardware  vnode.Host
	boots     int
	epoch     uint64
	config    uint64
	runs      map[job.RunID]*modelRun
	forgotten map[job.RunID]bool
	cutUntil  int64 // it can neither send nor receive before this
	highest   uint64
}

// endless names a job that runs until it is stopped. No model host enforces a walltime.
const endless = "endless"

type modelRun struct {
	momapi.RunStatus
	vnodes []int
	first  bool
	endsAt int64 // 0 for a host that waits to be told
}

func (h *modelHost) reboot() {
	h.boots++
	h.epoch, h.config, h.runs, h.forgotten = 0, 0, map[job.RunID]*modelRun{}, map[job.RunID]bool{}
	// Nothing reaches a new connection that was sent to the old one.
	h.flight = slices.DeleteFunc(h.flight, func(m message) bool { return m.host == h && !m.toServer })
	h.report(&h.hardware, h.all()...)
}

func (h *modelHost) all() []*modelRun {
	return slices.SortedFunc(maps.Values(h.runs), func(a, b *modelRun) int { return cmp.Or(a.ID.Job.Compare(b.ID.Job), cmp.Compare(a.ID.Run, b.ID.Run)) })
}

func (h *modelHost) report(hardware *vnode.Host, runs ...*modelRun) {
	report := momapi.Report{
		Version: momapi.Version, Abilities: momapi.AllAbilities, Incarnation: strconv.Itoa(h.boots), Host: hardware, ConfigRevision: h.config, Full: len(runs) == len(h.runs),
		HighestJob: h.highest,
	}
	for _, r := range runs {
		report.Runs = append(report.Runs, r.RunStatus)
	}
	h.post(h, true, wire.Encode(report))
}

func (h *modelHost) tick() {
	for _, r := range h.all() {
		if r.Phase == momapi.Running && r.endsAt != 0 && r.endsAt <= h.time {
			r.Phase = momapi.Ended
			if r.first && r.Status == 0 {
				h.completed[r.ID.Job]++
			}
			h.report(nil, r)
		}
	}
	if h.time%10 == 0 {
		h.report(nil, h.all()...)
	}
}

func (h *modelHost) obey(data []byte) {
	var command momapi.Command
	h.must(wire.Decode(data, &command))
	if command.Epoch < h.epoch {
		return
	}
	if h.epoch = command.Epoch; command.Config != nil {
		h.config = command.Config.Revision
	}
	if command.Start != nil {
		h.start(command.Start)
	}
	for _, want := range command.Wants {
		h.heed(want)
	}
	for _, id := range command.Forget {
		if r := h.runs[id]; r == nil || r.Phase == momapi.Ended {
			delete(h.runs, id)
			h.forgotten[id] = true
		}
	}
	if command.Introduce {
		h.report(&h.hardware, h.all()...)
	}
}

func (h *modelHost) start(start *momapi.Start) {
	id := start.Want.ID
	h.highest = max(h.highest, id.Job.Seq)
	if start.ConfigRevision > h.config {
		h.report(nil, h.all()...)
		return
	} else if h.runs[id] != nil || h.forgotten[id] {
		return
	}
	var launch momapi.Launch
	h.must(wire.Unpack(start.Launch, &launch))
	placement := launch.Job.Run.Placement
	r := &modelRun{RunStatus: momapi.RunStatus{ID: id, Phase: momapi.Running, Revision: start.Want.Revision}, first: placement[0].Host == h.hardware.Name}
	for _, chunk := range placement {
		for _, slice := range chunk.Slices {
			if chunk.Host == h.hardware.Name && slice.GPUs > 0 {
				r.vnodes = append(r.vnodes, slice.Vnode)
			}
		}
	}
	for _, other := range h.runs {
		if other.Phase != momapi.Ended && slices.ContainsFunc(other.vnodes, func(v int) bool { return slices.Contains(r.vnodes, v) }) {
			r.Phase, r.Status, r.Retry, h.runs[id] = momapi.Ended, job.ExitRetry, true, r
			h.report(nil, r)
			return
		}
	}
	h.runs[id], h.prepared[id] = r, h.prepared[id]+1
	if r.first {
		if h.prepared[id] != len(placement.Hosts()) {
			h.t.Fatalf("the script of %s begins after %d starts on %d hosts", id, h.prepared[id], len(placement.Hosts()))
		}
		h.begun[id.Job]++
		r.endsAt = h.time + 1 + h.random.Int64N(40)
		if launch.Job.Name == endless {
			r.endsAt = 0
		}
	}
	h.report(nil, r)
}

func (h *modelHost) heed(want momapi.Want) {
	switch r := h.runs[want.ID]; {
	case want.Stop == nil:
	case r == nil:
		r = &modelRun{RunStatus: momapi.RunStatus{ID: want.ID, Phase: momapi.Ended, Revision: want.Revision, Status: 271}}
		h.runs[want.ID] = r
		h.report(nil, r)
	case r.Phase != momapi.Ended && want.Revision > r.Revision:
		r.Revision, r.Status, r.endsAt = want.Revision, 271, h.time+1+h.random.Int64N(3)
	}
}
