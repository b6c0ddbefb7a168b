package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

const (
	// replySeconds is the least time for which a reply is kept. Commands retry for less.
	replySeconds  = 45
	bundleSeconds = 5
)

type replyKey [16]byte

type reply struct {
	Key  replyKey `cbor:"1,keyasint,omitempty"`
	Body []byte   `cbor:"2,keyasint,omitempty"`
}

// replies remembers the answers to recent changes, so that a retried one takes effect once.
type replies []bundle

// bundle is the replies of a few seconds. It only grows, so a snapshot copies none of it.
type bundle struct {
	Since int64  `cbor:"1,keyasint,omitempty"`
	Log   []byte `cbor:"2,keyasint,omitempty"` // of each its key, its length in four bytes, and its body

	bodies map[replyKey]extent
}

type extent struct{ from, to int }

const replyHeader = len(replyKey{}) + 4

// index notes the replies from an offset on.
func (b *bundle) index(at int) {
	if b.bodies == nil {
		b.bodies = map[replyKey]extent{}
	}
	for at+replyHeader <= len(b.Log) {
		key, from := replyKey(b.Log[at:]), at+replyHeader
		at = min(from+int(binary.BigEndian.Uint32(b.Log[from-4:])), len(b.Log))
		b.bodies[key] = extent{from, at}
	}
}

func keyOf(user, key string) replyKey {
	sum := sha256.Sum256([]byte(user + "\x00" + key))
	return replyKey(sum[:])
}

func (r replies) with(now int64, given reply) replies {
	if len(r) == 0 || now-r[len(r)-1].Since >= bundleSeconds {
		r = append(r.aged(now), bundle{Since: now})
	}
	b := &r[len(r)-1]
	at := len(b.Log)
	b.Log = append(binary.BigEndian.AppendUint32(append(b.Log, given.Key[:]...), uint32(len(given.Body))), given.Body...)
	b.index(at)
	return r
}

func (r replies) aged(now int64) replies {
	return slices.DeleteFunc(r, func(b bundle) bool { return now-b.Since >= bundleSeconds+replySeconds })
}

// Recall returns what Remember was given for a user's request, or nil.
func (s *State) Recall(user, key string) []byte {
	hashed := keyOf(user, key)
	for _, b := range s.replies {
		if body, found := b.bodies[hashed]; found {
			return b.Log[body.from:body.to]
		}
	}
	return nil
}

// Remember keeps the answer to a request that changed something.
func (s *State) Remember(now int64, user, key string, body []byte) {
	s.emit(Event{Time: now, Reply: &reply{keyOf(user, key), body}})
}
