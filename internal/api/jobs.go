package api

import (
	"time"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// The requests about jobs. A job is named as the user typed it: 17, 17.head, 17[], 17[3] or 17[3-5].
const (
	Submit   Op[Submission, Submitted] = "submit"
	ListJobs Op[JobQuery, JobPage]     = "jobs"
	Control  Op[Order, Outcome]        = "control"
	Wait     Op[WaitFor, job.Job]      = "wait"
	Why      Op[string, Explanation]   = "why"
	Task     Op[TaskCall, wire.Raw]    = "task"
	// Tether ties an interactive job to the connection that sends it. The daemon renews it
	// every TetherEvery while that connection lasts, and sends Dropped when the caller closes it.
	Tether Op[Tethered, None] = "tether"
)

// LongPoll is the longest that a request waits for something to happen before it is answered anyway.
const LongPoll = 5 * time.Second

// TetherEvery is how often a tether is renewed. The server ends a job whose tether misses six renewals.
const TetherEvery = 10 * time.Second

// Submission is a new job.
type Submission struct {
	// Settings are job attributes, such as Resource_List.select, with precedence already settled.
	// Paths are absolute, and Execution_Time is in seconds since 1970.
	Settings  []attr.Setting `cbor:"1,keyasint,omitempty"`
	Script    []byte         `cbor:"2,keyasint,omitempty"`
	Command   []string       `cbor:"3,keyasint,omitempty"`
	Variables []string       `cbor:"4,keyasint,omitempty"` // NAME=value: -v, -V and every PBS_O_* but PBS_O_QUEUE and PBS_O_HOST
	WorkDir   string         `cbor:"5,keyasint,omitempty"`
	Arguments string         `cbor:"6,keyasint,omitempty"`
	Terminal  *job.Terminal  `cbor:"7,keyasint,omitempty"`
	// Quiet says that qsub will print no warning, so the job is to carry Warnings and the server's own.
	Quiet    bool     `cbor:"8,keyasint,omitempty"`
	Warnings []string `cbor:"9,keyasint,omitempty"`
}

// Submitted is the id of a new job.
type Submitted struct {
	ID       string   `cbor:"1,keyasint,omitempty"`
	Warnings []string `cbor:"2,keyasint,omitempty"`
}

// JobQuery selects jobs. With no Operands it means all.
type JobQuery struct {
	Operands   []string `cbor:"1,keyasint,omitempty"` // jobs, queues, "queue@server" or "@server"; answered in this order
	Users      []string `cbor:"2,keyasint,omitempty"`
	States     string   `cbor:"3,keyasint,omitempty"` // letters; "" for any
	Finished   bool     `cbor:"4,keyasint,omitempty"` // also those in history
	Subjobs    bool     `cbor:"5,keyasint,omitempty"` // also the elements of arrays
	ArraysOnly bool     `cbor:"6,keyasint,omitempty"`
	Detail     Detail   `cbor:"7,keyasint,omitempty"`
	Cursor     []byte   `cbor:"8,keyasint,omitempty"` // from the page before
}

// Detail says how much of each job a listing needs.
type Detail uint8

// The levels of detail, each dearer than the last.
const (
	Brief       Detail = iota // neither of these:
	WithReasons               // why it waits, and its estimated start
	Full                      // also its variables and arguments
)

// JobPage is part of a listing.
type JobPage struct {
	Server     string   `cbor:"1,keyasint,omitempty"`
	Jobs       job.List `cbor:"2,keyasint,omitempty"`
	Errors     []*Error `cbor:"3,keyasint,omitempty"` // for operands that gave no job
	Cursor     []byte   `cbor:"4,keyasint,omitempty"` // nil on the last page
	Privileged bool     `cbor:"5,keyasint,omitempty"` // the caller is an operator or manager
}

// Action is what an Order does.
type Action string

// The actions on jobs.
const (
	Delete  Action = "delete"  // Force: no grace; Erase: from history too
	Hold    Action = "hold"    // Text: letters of "uos"
	Release Action = "release" // Text: letters of "uos"
	Alter   Action = "alter"   // Settings
	Signal  Action = "signal"  // Text: a name or number, "suspend" or "resume"
	Rerun   Action = "rerun"   // Force: also a job that is not rerunnable
	Move    Action = "move"    // Text: the queue
	Run     Action = "run"     // Text: hosts or vnodes as "(a)+(b[0])", or ""
	Swap    Action = "swap"    // exactly two Jobs
	Message Action = "message" // Text; Streams: letters of "oe"
)

// Order acts on jobs. A job that refuses does not stop the others.
type Order struct {
	Action   Action         `cbor:"1,keyasint,omitempty"`
	Jobs     []string       `cbor:"2,keyasint,omitempty"`
	Settings []attr.Setting `cbor:"3,keyasint,omitempty"`
	Text     string         `cbor:"4,keyasint,omitempty"`
	Streams  string         `cbor:"5,keyasint,omitempty"`
	Force    bool           `cbor:"6,keyasint,omitempty"`
	Erase    bool           `cbor:"7,keyasint,omitempty"`
}

// Outcome has an error for each job that refused.
type Outcome struct {
	Errors   []*Error `cbor:"1,keyasint,omitempty"`
	Warnings []string `cbor:"2,keyasint,omitempty"`
}

// WaitFor is answered with the job once it is over, or has started if that is enough, or after LongPoll.
type WaitFor struct {
	Job   string `cbor:"1,keyasint,omitempty"`
	Start bool   `cbor:"2,keyasint,omitempty"`
}

// Tethered is the question of Tether.
type Tethered struct {
	Job     string `cbor:"1,keyasint,omitempty"`
	Dropped bool   `cbor:"2,keyasint,omitempty"`
}

// TaskCall is a message for the shepherd of the caller's running job on one of its hosts.
// The server checks that, and relays Body and its answer without reading them.
type TaskCall struct {
	Job  string `cbor:"1,keyasint,omitempty"`
	Host string `cbor:"2,keyasint,omitempty"` // short or full; "" for the first
	Body []byte `cbor:"3,keyasint,omitempty"`
}

// Explanation says why a job waits.
type Explanation struct {
	ID             string       `cbor:"1,keyasint,omitempty"`
	Summary        string       `cbor:"2,keyasint,omitempty"`
	EstimatedStart int64        `cbor:"3,keyasint,omitempty"` // 0 if there is none
	Rough          bool         `cbor:"4,keyasint,omitempty"` // the estimate is no booking
	Hosts          []HostReason `cbor:"5,keyasint,omitempty"`
	Advice         []Advice     `cbor:"6,keyasint,omitempty"`
}

// HostReason is a group of hosts on which a job does not start for the same reason.
type HostReason struct {
	Names  []string `cbor:"1,keyasint,omitempty"`
	Reason string   `cbor:"2,keyasint,omitempty"`
}

// Advice is a change that would start a job now.
type Advice struct {
	Text   string   `cbor:"1,keyasint,omitempty"`
	Qalter []string `cbor:"2,keyasint,omitempty"`
}
