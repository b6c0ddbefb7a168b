package core

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// qsub makes one attempt at a submission, as a daemon sends it.
func qsub(l *leader, key string, stamp api.Stamp) (string, error) {
	request := api.Request{Op: string(api.Submit), Key: key, Stamp: stamp, Body: wire.Encode(api.Submission{})}
	result, err := l.answer(&nats.Msg{Subject: bus.Ask.For("head"), Data: wire.Encode(api.Forwarded{Caller: owner.Caller, Request: request})})
	submitted, _ := result.(api.Submitted)
	return submitted.ID, err
}

func stampOf(l *leader) api.Stamp {
	stamp, _ := (&request{leader: l, user: owner.Caller}).takeStamp(api.None{})
	return stamp
}

// forgetReplies is the work of other users, and the time that it takes.
func forgetReplies(t *testing.T, l *leader) {
	err := l.change(func(now int64) error {
		for minute := range int64(3) {
			l.state.Remember(now+60*minute, "bob", "", make([]byte, 1<<20))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func isTooLate(err error) bool { return err != nil && api.AsError(err).Code == api.TooLate }

func TestALateRetryMakesNoSecondJob(t *testing.T) {
	_, l := serving(t, Options{Owner: "alice"})
	stamp := stampOf(l)
	for range 2 {
		if id, err := qsub(l, "key", stamp); id != "1.head" {
			t.Fatalf("got %q, %v", id, err)
		}
	}
	forgetReplies(t, l)
	if id, err := qsub(l, "key", stamp); !isTooLate(err) {
		t.Errorf("the late retry got %q, %v", id, err)
	}
	if id, err := qsub(l, "of 0.1.0", api.Stamp{}); id != "2.head" {
		t.Errorf("a request with no stamp got %q, %v", id, err)
	}
}

func TestSlowHooksMakeNoRequestLate(t *testing.T) {
	keyed, dir := hooked(t, "queuejob", `touch asked; until [ -e go ]; do sleep .01; done`)
	l := keyed("").leader
	stamp, ids := stampOf(l), make(chan string)
	go func() {
		id, _ := qsub(l, "key", stamp)
		ids <- id
	}()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "asked")); err == nil {
			break
		}
	}
	forgetReplies(t, l)
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if id := <-ids; id != "1.head" {
		t.Errorf("got %q", id)
	}
}

func TestEachPartOfAChangeTakesEffectOnce(t *testing.T) {
	_, l := serving(t, Options{Owner: "alice"})
	stamp, effects := stampOf(l), 0
	retry := func() *request {
		return &request{leader: l, user: owner.Caller, attempt: attempt{key: "key", stamp: stamp}}
	}
	do := func(r *request, part int) (int, error) {
		return oncePart(r, part, func(int64, state.Caller) (int, error) {
			effects++
			return effects, nil
		})
	}
	first := retry()
	for _, r := range []*request{first, retry()} {
		for part := range 2 {
			if effect, err := do(r, part); effect != part+1 {
				t.Errorf("part %d got %d, %v", part, effect, err)
			}
		}
	}
	forgetReplies(t, l)
	if _, err := do(retry(), 1); !isTooLate(err) {
		t.Errorf("a late retry got %v", err)
	}
	if effect, err := do(first, 2); effect != 3 {
		t.Errorf("the first attempt, which was slow, got %d, %v", effect, err)
	}
}
