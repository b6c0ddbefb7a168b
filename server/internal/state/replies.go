package state

import (
	"crypto/sha256"
	"maps"
	"slices"
)

const (
	// replySeconds is the least time for which a reply is kept. Commands retry for less.
	replySeconds = 45
	// bundleSeconds is short, because a snapshot copies the newest bundle while requests wait.
	bundleSeconds = 5
)

type replyKey [16]byte

type reply struct {
	Key  replyKey `cbor:"1,keyasint,omitempty"`
	Body []byte   `cbor:"2,keyasint,omitempty"`
}

// replies remembers the answers to recent changes, so that a retried one takes effect once.
type replies []bundle

// bundle is the replies of a few seconds. Only the newest changes.
type bundle struct {
	Since  int64               `cbor:"1,keyasint,omitempty"`
	Bodies map[replyKey][]byte `cbor:"2,keyasint,omitempty"`
}

func keyOf(user, key string) replyKey {
	sum := sha256.Sum256([]byte(user + "\x00" + key))
	return replyKey(sum[:])
}

func (r replies) with(now int64, given reply) replies {
	if len(r) == 0 || now-r[len(r)-1].Since >= bundleSeconds {
		r = append(r.aged(now), bundle{now, map[replyKey][]byte{}})
	}
	r[len(r)-1].Bodies[given.Key] = given.Body
	return r
}

func (r replies) aged(now int64) replies {
	return slices.DeleteFunc(r, func(b bundle) bool { return now-b.Since >= bundleSeconds+replySeconds })
}

func (r replies) clone() replies {
	if r = slices.Clone(r); len(r) > 0 {
		r[len(r)-1].Bodies = maps.Clone(r[len(r)-1].Bodies)
	}
	return r
}

// Recall returns what Remember was given for a user's request, or nil.
func (s *State) Recall(user, key string) []byte {
	hashed := keyOf(user, key)
	for _, b := range s.replies {
		if body := b.Bodies[hashed]; body != nil {
			return body
		}
	}
	return nil
}

// Remember keeps the answer to a request that changed something.
func (s *State) Remember(now int64, user, key string, body []byte) {
	s.emit(Event{Time: now, Reply: &reply{keyOf(user, key), body}})
}
