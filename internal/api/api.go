// Package api is what commands say to the server, through the daemon on their own host.
//
// A command writes a Request to the daemon's socket as one wire frame, and reads one Reply.
// It may go on with further requests. The daemon adds who is calling and sends it on over NATS.
package api

import "github.com/kerf-hpc/kerf/internal/wire"

// Version is the version of these messages. A server answers every version up to its own.
const Version = 1

// Op names a request, and ties it to the types of its question Q and its answer A.
type Op[Q, A any] string

// None is the question or answer of an Op that needs none.
type None struct{}

// Request is one question.
type Request struct {
	Version int    `cbor:"1,keyasint,omitempty"`
	Op      string `cbor:"2,keyasint,omitempty"`
	// Key is random, and stays the same when a request is retried, so that it takes effect once.
	Key  string `cbor:"3,keyasint,omitempty"`
	Body []byte `cbor:"4,keyasint,omitempty"`
}

// Reply is one answer.
type Reply struct {
	Error *Error     `cbor:"1,keyasint,omitempty"`
	Body  wire.Bytes `cbor:"2,keyasint,omitempty"`
}

// ReplyOf returns the Reply that carries a result or an error.
func ReplyOf(result any, err error) Reply {
	if err != nil {
		return Reply{Error: AsError(err)}
	}
	if encoded, isRaw := result.(wire.Raw); isRaw {
		return Reply{Body: wire.Bytes(encoded)}
	}
	return Reply{Body: wire.Pack(result)}
}

// Answer returns ReplyOf, encoded.
func Answer(result any, err error) []byte { return wire.Encode(ReplyOf(result, err)) }

// Open decodes an encoded Reply into result, or returns its error.
func Open(data []byte, result any) error {
	var reply Reply
	if err := wire.Decode(data, &reply); err != nil {
		return err
	}
	if reply.Error != nil {
		return reply.Error
	}
	return wire.Unpack(reply.Body, result)
}

// Forwarded is a request with the caller that the kernel named.
type Forwarded struct {
	Caller  Caller  `cbor:"1,keyasint,omitempty"`
	Request Request `cbor:"2,keyasint,omitempty"`
}

// Caller is a user on a host.
type Caller struct {
	User   string   `cbor:"1,keyasint,omitempty"`
	UID    uint32   `cbor:"2,keyasint,omitempty"`
	Groups []string `cbor:"3,keyasint,omitempty"` // the primary group first
	// Host is set by the server from the NATS subject, whatever was sent.
	Host string `cbor:"4,keyasint,omitempty"`
	// RunsDaemon says that the daemon on the caller's host is their own process.
	RunsDaemon bool `cbor:"5,keyasint,omitempty"`
}
