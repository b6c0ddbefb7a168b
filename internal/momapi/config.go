package momapi

import (
	"log/slog"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// Config is the part of the cluster's settings that hosts need.
type Config struct {
	Revision    uint64      `cbor:"1,keyasint,omitempty"`
	Server      string      `cbor:"2,keyasint,omitempty"`
	LogLevel    slog.Level  `cbor:"3,keyasint,omitempty"`
	Hooks       []Hook      `cbor:"4,keyasint,omitempty"` // the enabled ones, in the order in which they run
	Confinement Confinement `cbor:"5,keyasint,omitempty"`
	// Resources gives hooks the types of the site's resources.
	Resources selectspec.Catalogue `cbor:"6,keyasint,omitempty"`
}

// Confinement is a site's choices about the inside of a job. The zero value is the default.
type Confinement struct {
	PrivateTmp    bool    `cbor:"1,keyasint,omitempty"` // its own /tmp
	ShowProcesses bool    `cbor:"2,keyasint,omitempty"` // other users' processes stay visible
	MaxProcesses  int64   `cbor:"3,keyasint,omitempty"` // for each job on a host; 0 for the MOM's default
	TmpDir        string  `cbor:"4,keyasint,omitempty"` // where each TMPDIR is made; "" for /var/tmp
	LockedMemory  int64   `cbor:"5,keyasint,omitempty"` // bytes; 0 for unlimited
	OpenFiles     int64   `cbor:"6,keyasint,omitempty"` // 0 for as many as the host allows
	FatalXIDs     []int64 `cbor:"7,keyasint,omitempty"` // take a GPU out of service, beside the built-in ones
	IgnoredXIDs   []int64 `cbor:"8,keyasint,omitempty"` // never do
}

// Hook is a site's program, with its settings.
type Hook struct {
	Name        string   `cbor:"1,keyasint,omitempty"`
	Events      []string `cbor:"2,keyasint,omitempty"`
	Enabled     bool     `cbor:"3,keyasint,omitempty"`
	Order       int64    `cbor:"4,keyasint,omitempty"`
	Alarm       int64    `cbor:"5,keyasint,omitempty"` // seconds
	Freq        int64    `cbor:"6,keyasint,omitempty"` // seconds between periodic runs
	FailAction  string   `cbor:"7,keyasint,omitempty"` // none or offline_vnodes
	ContentType string   `cbor:"8,keyasint,omitempty"` // application/x-python or application/x-executable
	Source      []byte   `cbor:"9,keyasint,omitempty"`
	Config      []byte   `cbor:"10,keyasint,omitempty"`
}
