package core

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/hookrun"
)

// serving runs a leader's loop, with no host that answers.
func serving(t *testing.T, options Options) (*world, *leader) {
	options.Dir, options.Name, options.Log = t.TempDir(), "head", slog.New(slog.DiscardHandler)
	w := &world{t: t, random: rand.New(rand.NewPCG(0, 0)), time: 1_800_000_000, options: options}
	w.restart()
	l, stopped := w.leader, make(chan error)
	ctx, cancel := context.WithCancel(t.Context())
	l.ctx = ctx
	go func() { stopped <- l.loop() }()
	t.Cleanup(func() {
		cancel()
		w.must(<-stopped)
		l.helpers.Wait()
		l.hooks.Close()
		w.must(l.Close())
	})
	return w, l
}

// hooked runs a leader with one hook: a shell script, which starts in the returned folder.
// Its function makes the owner's request with a given key.
func hooked(t *testing.T, event, script string) (func(key string) *request, string) {
	w, l := serving(t, Options{Qmgr: "create hook rule event=" + event, Owner: "alice"})
	keyed, dir := func(key string) *request { return &request{leader: l, user: owner.Caller, attempt: attempt{key: key}} }, t.TempDir()
	_, err := keyed("").manage(api.Directive{
		Verb: api.Import, Object: api.Hook, Names: []string{"rule"},
		ContentType: "application/x-executable", Content: []byte("#!/bin/sh\ncd '" + dir + "'\n" + script),
	})
	w.must(err)
	return keyed, dir
}

func TestAJobThatComesDuringAQalterDoesNotEscapeItsHook(t *testing.T) {
	keyed, dir := hooked(t, "modifyjob", `touch asked; until [ -e go ]; do sleep .01; done; echo '{"reject": "no"}'`)
	submit := func() {
		if _, err := keyed("").submit(api.Submission{}); err != nil {
			t.Fatal(err)
		}
	}
	submit()
	done := make(chan api.Outcome)
	go func() {
		outcome, _ := keyed("").control(api.Order{Action: api.Alter, Jobs: []string{"2", "1"}, Settings: []attr.Setting{{Name: "Job_Name", Value: "x"}}})
		done <- outcome
	}()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(dir, "asked")); err == nil {
			break
		}
	}
	submit()
	if err := os.WriteFile(filepath.Join(dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if outcome := <-done; len(outcome.Errors) != 2 || !strings.Contains(outcome.Errors[0].Text, "Unknown Job Id") {
		t.Errorf("the refusals are %v", outcome.Errors)
	}
}

func TestARetriedQsubGetsItsJobWhateverHooksSayThen(t *testing.T) {
	keyed, _ := hooked(t, "queuejob", `mkdir once 2>/dev/null || echo '{"reject": "one job each"}'`)
	for range 2 {
		if submitted, err := keyed("same").submit(api.Submission{}); submitted.ID != "1.head" {
			t.Errorf("got %q, %v", submitted.ID, err)
		}
	}
	if _, err := keyed("other").submit(api.Submission{}); err == nil {
		t.Error("the hook did not refuse a second job")
	}
}

func TestOneUsersSlowHooksDelayOnlyThatUser(t *testing.T) {
	keyed, dir := hooked(t, "queuejob", `grep -q bob || { touch asked.$$; until [ -e go ]; do sleep .05; done; }`)
	var stuck sync.WaitGroup
	for range 300 { // more than the server runs at once
		stuck.Go(func() { _, _ = keyed("").submit(api.Submission{}) })
	}
	defer stuck.Wait()
	defer os.WriteFile(filepath.Join(dir, "go"), nil, 0o600) //nolint:errcheck // the hooks' alarm would end them
	asked := func() int {
		files, _ := filepath.Glob(filepath.Join(dir, "asked.*"))
		return len(files)
	}
	for asked() < reviewing.width {
		time.Sleep(5 * time.Millisecond)
	}
	bob := keyed("")
	bob.user.User = "bob"
	if result := bob.RunHooks(hookrun.Request{Event: hooks.QueueJob}); result.Rejection != "" || asked() != reviewing.width {
		t.Errorf("his hook says %q, and %d of hers have begun", result.Rejection, asked())
	}
}
