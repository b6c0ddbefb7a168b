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
	Key  string     `cbor:"3,keyasint,omitempty"`
	Body wire.Bytes `cbor:"4,keyasint,omitempty"`
	// Stamp is that of a change's first attempt. If there is none the daemon adds one.
	Stamp Stamp `cbor:"5,keyasint,omitempty"`
	// TellStamp asks the daemon for a Reply with only the Stamp, before it sends the change on.
	TellStamp bool `cbor:"6,keyasint,omitempty"`
}

// Reply is one answer.
type Reply struct {
	Error *Error     `cbor:"1,keyasint,omitempty"`
	Body  wire.Bytes `cbor:"2,keyasint,omitempty"`
	// Version is the lowest that can read it. Version 0.1.0 sends none.
	Version int `cbor:"3,keyasint,omitempty"`
	// Stamp makes it no answer, but the notice that TellStamp asks for. The answer follows.
	Stamp *Stamp `cbor:"4,keyasint,omitempty"`
}

// ReplyOf returns the Reply that carries a result or an error.
func ReplyOf(result any, err error) Reply {
	if err != nil {
		return Reply{Version: Version, Error: AsError(err)}
	}
	if encoded, isRaw := result.(wire.Raw); isRaw {
		return Reply{Version: Version, Body: wire.Bytes(encoded)}
	}
	return Reply{Version: Version, Body: wire.Pack(result)}
}

// Answer returns ReplyOf, encoded.
func Answer(result any, err error) []byte { return wire.Encode(ReplyOf(result, err)) }

// Open decodes an encoded Reply into result, or returns its error.
func Open(data []byte, result any) error {
	reply, err := ReadReply(data)
	if err != nil {
		return err
	}
	return reply.Open(result)
}

// ReadReply decodes a Reply, unless it is of a later version.
func ReadReply(data []byte) (Reply, error) {
	var reply Reply
	err := wire.Decode(data, &reply)
	if reply.Version > Version {
		return Reply{}, Errorf(InvalidRequest, "the answer has version %d, and this Kerf reads up to %d; upgrade the older Kerf", reply.Version, Version)
	}
	return reply, err
}

// mostAnswerBytes is above the largest answer, once inflated.
const mostAnswerBytes = 256 << 20

// Open decodes the answer into result, or returns its error.
func (r Reply) Open(result any) error {
	if r.Error != nil {
		return r.Error
	}
	return wire.UnpackAtMost(r.Body, result, mostAnswerBytes)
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
