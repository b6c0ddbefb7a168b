package sched

import (
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/vnode"
)

// Plan is the decisions of one pass, in order. It is journalled.
type Plan []Decision

// Decision has exactly one field set.
type Decision struct {
	Start    *Start    `cbor:"1,keyasint,omitempty"`
	Preempt  *Preempt  `cbor:"2,keyasint,omitempty"`
	Resume   *job.ID   `cbor:"3,keyasint,omitempty"` // a job that a Preempt suspended goes on
	Relocate *Relocate `cbor:"4,keyasint,omitempty"`
}

// Start runs a job, or one element of an array.
type Start struct {
	Job       job.ID          `cbor:"1,keyasint,omitempty"`
	Choice    int             `cbor:"2,keyasint,omitempty"` // index in Job.Choices
	Placement vnode.Placement `cbor:"3,keyasint,omitempty"`
	Walltime  int64           `cbor:"4,keyasint,omitempty"` // of a job with min_walltime and max_walltime; else 0
	Senior    bool            `cbor:"5,keyasint,omitempty"` // it was its user's first job, so the next begins to age now
}

// Preempt takes a running job's resources for another.
type Preempt struct {
	Job   job.ID `cbor:"1,keyasint,omitempty"`
	For   job.ID `cbor:"2,keyasint,omitempty"`
	Mode  string `cbor:"3,keyasint,omitempty"` // its queue's preemptible
	Grace int64  `cbor:"4,keyasint,omitempty"`
}

// Relocate moves a reservation off a lost host.
type Relocate struct {
	Reservation string          `cbor:"1,keyasint,omitempty"`
	Placement   vnode.Placement `cbor:"2,keyasint,omitempty"`
}

func (d Decision) chunks() int {
	switch {
	case d.Start != nil:
		return len(d.Start.Placement)
	case d.Relocate != nil:
		return len(d.Relocate.Placement)
	}
	return 0
}
