package state

import (
	"crypto/sha256"
	"maps"
)

// replySeconds is the least time for which a reply is kept. Commands retry for less.
const replySeconds = 45

type replyKey [16]byte

type reply struct {
	Key  replyKey `cbor:"1,keyasint,omitempty"`
	Body []byte   `cbor:"2,keyasint,omitempty"`
}

// replies remembers the answers to recent changes, so that a retried one takes effect once.
type replies struct {
	Since int64               `cbor:"1,keyasint,omitempty"`
	Newer map[replyKey][]byte `cbor:"2,keyasint,omitempty"`
	Older map[replyKey][]byte `cbor:"3,keyasint,omitempty"` // never changed
}

func keyOf(user, key string) replyKey {
	sum := sha256.Sum256([]byte(user + "\x00" + key))
	return replyKey(sum[:])
}

func (r *replies) add(now int64, given reply) {
	r.age(now)
	if r.Newer == nil {
		r.Newer = map[replyKey][]byte{}
	}
	r.Newer[given.Key] = given.Body
}

func (r *replies) age(now int64) {
	if now-r.Since >= replySeconds {
		r.Since, r.Newer, r.Older = now, nil, r.Newer
	}
}

func (r replies) clone() replies {
	r.Newer = maps.Clone(r.Newer)
	return r
}

// Recall returns what Remember was given for a user's request, or nil.
func (s *State) Recall(user, key string) []byte {
	hashed := keyOf(user, key)
	if body := s.replies.Newer[hashed]; body != nil {
		return body
	}
	return s.replies.Older[hashed]
}

// Remember keeps the answer to a request that changed something.
func (s *State) Remember(now int64, user, key string, body []byte) {
	s.emit(Event{Time: now, Reply: &reply{keyOf(user, key), body}})
}
