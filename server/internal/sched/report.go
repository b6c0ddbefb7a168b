package sched

import (
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/vnode"
)

// GPUCount is how many GPUs of one model are in one state for one cause.
type GPUCount struct {
	Model string
	State string // busy, idle or offline
	Cause string // "" if busy
	Count int
}

// Share is the standing of an account, or of a user within one.
type Share struct {
	Account string // "" for jobs that name none
	User    string // "" for the account as a whole
	Shares  int64
	Usage   int64 // decayed seconds of one whole host
	Factor  int64 // from 0 to MaxFactor; greater goes first
}

// MaxFactor is the fairshare factor of one who has used nothing.
const MaxFactor = 1024

// Booking is the room that is kept for a waiting job.
type Booking struct {
	Job        job.ID
	Start, End int64
	Placement  vnode.Placement
}

// Explanation says why a job waits.
type Explanation struct {
	Summary string
	Start   int64 // 0 if there is no telling
	Rough   bool  // Start is a guess, and no booking
	Hosts   []HostReason
}

// HostReason is a group of hosts on which a job does not start for the same reason.
type HostReason struct {
	Names  []string
	Reason string
}
