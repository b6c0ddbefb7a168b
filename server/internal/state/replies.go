package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/kerf-hpc/kerf/internal/api"
)

const (
	// replySeconds is the least time for which a reply is kept. Commands retry for less.
	replySeconds = 45
	// spareReplyBytes of the newest replies stay for any time, for a command that was stopped and goes on.
	spareReplyBytes = 256 << 10
	// A bundle is closed once it has both this age and this size. In format 1 the age is enough.
	bundleSeconds, bundleBytes = 5, spareReplyBytes / 8
)

type replyKey [16]byte

type reply struct {
	Key  replyKey `cbor:"1,keyasint,omitempty"`
	Body []byte   `cbor:"2,keyasint,omitempty"`
	// Number counts the replies of format 2, from 1.
	Number uint64 `cbor:"3,keyasint,omitempty" since:"2"`
}

// replies remembers the answers to recent changes, so that a retried one takes effect once.
// Once they have numbers, the last bundle stays even if it is empty, to say which comes next.
type replies []bundle

// bundle is replies that are forgotten together. It only grows, so a snapshot copies none of it.
type bundle struct {
	Since int64  `cbor:"1,keyasint,omitempty"`
	Log   []byte `cbor:"2,keyasint,omitempty"` // of each its key, its length in four bytes, and its body
	// It has the numbers from First to below Next, and the last was given at Until.
	First uint64 `cbor:"3,keyasint,omitempty" since:"2"`
	Next  uint64 `cbor:"4,keyasint,omitempty" since:"2"`
	Until int64  `cbor:"5,keyasint,omitempty" since:"2"`

	bodies map[replyKey]extent
}

type extent struct{ from, to int }

const replyHeader = len(replyKey{}) + 4

func (b *bundle) numbered() bool { return b.Next > 0 }

// takes reports whether a reply may be added to it.
func (b *bundle) takes(now int64, given reply) bool {
	young := now-b.Since < bundleSeconds
	if given.Number == 0 {
		return young
	}
	return b.numbered() && (young || len(b.Log) < bundleBytes)
}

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
	if len(r) == 0 || !r[len(r)-1].takes(now, given) {
		r = append(r.aged(now), bundle{Since: now, First: given.Number})
	}
	b := &r[len(r)-1]
	at := len(b.Log)
	b.Log = append(binary.BigEndian.AppendUint32(append(b.Log, given.Key[:]...), uint32(len(given.Body))), given.Body...)
	b.index(at)
	if given.Number > 0 {
		b.Next, b.Until = given.Number+1, max(b.Until, now)
	}
	return r
}

// aged forgets the oldest bundles that need not be kept.
func (r replies) aged(now int64) replies {
	r = slices.DeleteFunc(r, func(b bundle) bool { return !b.numbered() && now-b.Since >= bundleSeconds+replySeconds })
	// After a clock has stepped back, a bundle that seems to be of the future must not keep all later ones.
	old := func(b bundle) bool { return now-b.Until > replySeconds || b.Until-now > replySeconds }
	for r.size() > spareReplyBytes && r[0].numbered() && old(r[0]) {
		if len(r) == 1 {
			return replies{{Since: now, First: r[0].Next, Next: r[0].Next}}
		}
		r = slices.Delete(r, 0, 1)
	}
	return r
}

func (r replies) size() (bytes int) {
	for _, b := range r {
		bytes += len(b.Log)
	}
	return bytes
}

// settled reports whether time alone can forget no more.
func (r replies) settled() bool {
	return len(r) == 0 || r[0].numbered() && r.size() <= spareReplyBytes
}

// next returns the number of the next reply.
func (r replies) next() uint64 {
	if len(r) == 0 {
		return 1
	}
	return max(1, r[len(r)-1].Next)
}

// Stamp returns how far the replies have come. Format 1 does not count them.
func (s *State) Stamp() api.Stamp {
	if s.inFormat1() {
		return api.Stamp{}
	}
	return api.Stamp{Restored: s.restored, Next: s.replies.next()}
}

// RecallsAllSince reports whether Recall has every reply that was given after a stamp was.
func (s *State) RecallsAllSince(stamp api.Stamp) bool {
	forgotten := len(s.replies) > 0 && stamp.Next < s.replies[0].First
	return stamp.Restored == s.restored && stamp.Next <= s.replies.next() && !forgotten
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
	s.emit(Event{Time: now, Reply: &reply{keyOf(user, key), body, s.replies.next()}})
}
