// Package stream is what a user's command says to a shepherd about a task.
//
// The messages pass through two daemons and the server, any of which may restart. So every
// call may be repeated: input has offsets, output has numbers, and a task has an id of its caller's choice.
package stream

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// Version is the version of these messages. A shepherd answers every version up to its own, in the caller's.
const Version = 1

// ErrNewer refuses a Call or an Answer of a later version.
var ErrNewer = errors.New("this command and the job's host have different versions of Kerf; use the commands that the job has in its PATH")

// Patience is the longest that a shepherd keeps a call waiting. It is less than api.LongPoll.
const Patience = 4 * time.Second

// Main is the task of an interactive job's own shell or command.
const Main = "main"

// Call has one field from Start to Adopt set.
type Call struct {
	Task     string `cbor:"1,keyasint,omitempty"`
	Start    *Start `cbor:"2,keyasint,omitempty"`
	Read     *Read  `cbor:"3,keyasint,omitempty"`
	Write    *Write `cbor:"4,keyasint,omitempty"`
	Resize   *Size  `cbor:"5,keyasint,omitempty"`
	Signal   int    `cbor:"6,keyasint,omitempty"`
	Describe bool   `cbor:"7,keyasint,omitempty"`
	Adopt    *Adopt `cbor:"8,keyasint,omitempty"`
	Version  int    `cbor:"9,keyasint,omitempty"`
}

// Adopt moves a process of the job's owner into the job.
type Adopt struct {
	PID     int    `cbor:"1,keyasint,omitempty"`
	Machine string `cbor:"2,keyasint,omitempty"` // the kernel's boot id, since a process id means nothing elsewhere
}

// BootID tells this machine, since its last start, from any other.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

// Start begins a task, unless one of that id has begun.
type Start struct {
	Command  []string `cbor:"1,keyasint,omitempty"` // none for a shell
	Login    bool     `cbor:"2,keyasint,omitempty"` // run it as the job's script is run: through the login shell
	Inherit  bool     `cbor:"3,keyasint,omitempty"` // Env replaces the job's environment; otherwise it adds to it
	Env      []string `cbor:"4,keyasint,omitempty"` // the host's own variables win over these
	Dir      string   `cbor:"5,keyasint,omitempty"` // where the job started, if this is "" or not on the host
	Terminal *Size    `cbor:"6,keyasint,omitempty"`
	Node     int      `cbor:"7,keyasint,omitempty"` // PBS_NODENUM, plus one; 0 for the host's first line in the node file
	NoInput  bool     `cbor:"8,keyasint,omitempty"` // its input ends at once
	NoOutput bool     `cbor:"9,keyasint,omitempty"` // nobody will read it
}

// Size is the size of a terminal.
type Size struct {
	Rows uint16 `cbor:"1,keyasint,omitempty"`
	Cols uint16 `cbor:"2,keyasint,omitempty"`
}

// Read asks for a parcel of output. They are numbered from 0, and one that has been read never changes.
type Read struct {
	Parcel int64 `cbor:"1,keyasint,omitempty"`
	Done   int64 `cbor:"2,keyasint,omitempty"` // the shepherd may drop the parcels before this
}

// Window is the most parcels that are under way at once. One would leave all but one of the processes on its way idle.
const Window = 4

// Write is input. What lies before the offset that the task has reached is skipped.
type Write struct {
	Offset int64  `cbor:"1,keyasint,omitempty"`
	Data   []byte `cbor:"2,keyasint,omitempty"`
	EOF    bool   `cbor:"3,keyasint,omitempty"` // the input ends after Data
}

// Piece is output, or as the last piece the exit status.
type Piece struct {
	Data   wire.Bytes `cbor:"1,keyasint,omitempty"`
	Stderr bool       `cbor:"2,keyasint,omitempty"`
	Exited bool       `cbor:"3,keyasint,omitempty"`
	Status int        `cbor:"4,keyasint,omitempty"` // as a shell gives it
}

// Answer is the reply to a Call.
type Answer struct {
	Error    string        `cbor:"1,keyasint,omitempty"`
	Pieces   []Piece       `cbor:"2,keyasint,omitempty"`  // of a Read; none if the parcel has yet to come
	Offset   int64         `cbor:"3,keyasint,omitempty"`  // of a Write: how much input the task has taken
	Closed   bool          `cbor:"4,keyasint,omitempty"`  // of a Write: it takes no more
	Port     int           `cbor:"5,keyasint,omitempty"`  // of Describe: KERF_PORT, on the first host
	Terminal bool          `cbor:"6,keyasint,omitempty"`  // of Describe: the main task has a terminal
	Env      []string      `cbor:"7,keyasint,omitempty"`  // of Adopt: the job's variables on this host
	Full     int64         `cbor:"8,keyasint,omitempty"`  // of a Read: the parcels before this take no further output
	Limits   map[int]int64 `cbor:"9,keyasint,omitempty"`  // of Adopt: those of each process, by RLIMIT_ number
	Version  int           `cbor:"10,keyasint,omitempty"` // left out while it is 1
}
