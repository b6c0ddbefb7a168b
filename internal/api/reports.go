package api

// The requests about past use. An ordinary user is told only of their own jobs, and of the accounts they belong to.
const (
	Trace    Op[TraceQuery, []TraceLine] = "trace"
	Usage    Op[Period, UsageReport]     = "usage"
	Idle     Op[Period, IdleReport]      = "idle"
	Shares   Op[None, []Standing]        = "shares"
	Balances Op[None, []Balance]         = "balances"
	// Seed adds the jobs of a folder of accounting logs on the server to fairshare. It is for managers.
	Seed Op[string, Seeded] = "seed"
)

// TraceQuery asks for the history of a job, or of an array and its elements.
type TraceQuery struct {
	Job  string `cbor:"1,keyasint,omitempty"` // as typed: 17, 17.head, 17[] or 17[3]
	Days int    `cbor:"2,keyasint,omitempty"` // the daily logs to search, counting back from today's; 0 for all
}

// TraceLine is one thing that happened to a job.
type TraceLine struct {
	Job    string `cbor:"1,keyasint,omitempty"` // in full
	Time   int64  `cbor:"2,keyasint,omitempty"`
	Source string `cbor:"3,keyasint,omitempty"` // as tracejob shows it: S for a sentence, A for the accounting record behind it
	Text   string `cbor:"4,keyasint,omitempty"`
}

// Period is from From up to, but not including, To. A From of 0 means the start of the logs, and a To of 0 now.
type Period struct {
	From int64 `cbor:"1,keyasint,omitempty"`
	To   int64 `cbor:"2,keyasint,omitempty"`
}

// UsageReport is what jobs held within a period.
type UsageReport struct {
	Period  Period     `cbor:"1,keyasint,omitempty"`
	Rows    []UsageRow `cbor:"2,keyasint,omitempty"`
	Damaged int64      `cbor:"3,keyasint,omitempty"` // lines of the logs that could not be read
	Faults  []string   `cbor:"4,keyasint,omitempty"` // the files that are not whole, each with the way to recover
}

// UsageRow is one user's use of one account in one queue.
type UsageRow struct {
	User        string  `cbor:"1,keyasint,omitempty"`
	Account     string  `cbor:"2,keyasint,omitempty"`
	Queue       string  `cbor:"3,keyasint,omitempty"`
	Jobs        int64   `cbor:"4,keyasint,omitempty"` // that finished within the period
	CoreSeconds float64 `cbor:"5,keyasint,omitempty"`
	GPUSeconds  float64 `cbor:"6,keyasint,omitempty"`
	// MeasuredGPUSeconds is the part of GPUSeconds with a reading, and WorkedGPUSeconds that part times utilisation.
	MeasuredGPUSeconds float64 `cbor:"7,keyasint,omitempty"`
	WorkedGPUSeconds   float64 `cbor:"8,keyasint,omitempty"`
}

// IdleReport splits the time of all GPUs within a period. Its rows add up to their capacity.
type IdleReport struct {
	Period  Period    `cbor:"1,keyasint,omitempty"`
	Rows    []IdleRow `cbor:"2,keyasint,omitempty"`
	Damaged int64     `cbor:"3,keyasint,omitempty"`
	Faults  []string  `cbor:"4,keyasint,omitempty"`
}

// Unrecorded is the State of GPUs while the server that is asked was down or did not lead.
const Unrecorded = "unrecorded"

// IdleRow is the time that GPUs of one model spent in one state for one cause.
type IdleRow struct {
	Model      string  `cbor:"1,keyasint,omitempty"`
	State      string  `cbor:"2,keyasint,omitempty"` // busy, idle, offline or Unrecorded
	Cause      string  `cbor:"3,keyasint,omitempty"`
	GPUSeconds float64 `cbor:"4,keyasint,omitempty"`
}

// Standing is the fairshare of an account, or of a user within one.
type Standing struct {
	Account string  `cbor:"1,keyasint,omitempty"`
	User    string  `cbor:"2,keyasint,omitempty"` // "" for the account as a whole
	Shares  int64   `cbor:"3,keyasint,omitempty"`
	Usage   int64   `cbor:"4,keyasint,omitempty"` // decayed seconds of one whole host
	Factor  float64 `cbor:"5,keyasint,omitempty"` // from 0 to 1; greater goes first
}

// Balance is an account's allocation of one resource. Its amounts are seconds of one unit, such as GPU-seconds.
type Balance struct {
	Account  string `cbor:"1,keyasint,omitempty"`
	Resource string `cbor:"2,keyasint,omitempty"`
	Budget   int64  `cbor:"3,keyasint,omitempty"`
	Spent    int64  `cbor:"4,keyasint,omitempty"`
	Promised int64  `cbor:"5,keyasint,omitempty"` // to jobs that are not over
}

// Seeded says what Seed found.
type Seeded struct {
	Runs    int64 `cbor:"1,keyasint,omitempty"`
	Users   int64 `cbor:"2,keyasint,omitempty"`
	Damaged int64 `cbor:"3,keyasint,omitempty"`
	Known   int64 `cbor:"4,keyasint,omitempty"` // further runs, which fairshare had already
}
