package core

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/journal"
)

// restSeconds is how long a source of tasks is ignored after a panic that no job explains.
const restSeconds = 60

// caught is a panic that has been recovered from.
type caught struct{ cause any }

// catch runs a function, and logs and returns its panic if it has one.
func (c *Core) catch(run func()) (panicked *caught) {
	defer func() {
		if cause := recover(); cause != nil {
			panicked = &caught{cause}
			c.log.Error("a fault in the server; please report it", "cause", fmt.Sprint(cause), "stack", string(debug.Stack()))
		}
	}()
	run()
	return nil
}

func (p *caught) refusal() error {
	return api.Errorf(api.Internal, "this request met a fault in the server, %.200q; its log has the details, for an admin to report", fmt.Sprint(p.cause))
}

// spawn runs a helper whose panic ends only itself.
func (l *leader) spawn(work func()) { l.helpers.Go(func() { l.catch(work) }) }

// suspect notes the job that a panic names, and reports whether loading the state again can get past it.
func (c *Core) suspect(p *caught) bool {
	blamed, named := p.cause.(job.Panic)
	if !named || !c.suspects.Add(blamed) {
		return false
	}
	c.log.Error("setting a job aside after a fault in the server", "job", blamed.Job, "cause", fmt.Sprint(blamed.Cause))
	return true
}

// folding guards a step that builds the state from what is stored.
func (c *Core) folding(step func() error) (err error) {
	panicked := c.catch(func() { err = step() })
	switch {
	case panicked == nil:
		return err
	case c.suspect(panicked):
		return journal.ErrReload
	}
	return fmt.Errorf("a fault in the server, %.200q, which no job explains; report it, and meanwhile restore a backup", fmt.Sprint(panicked.cause))
}

// attempt runs a change. An error means that a panic has left the state in doubt, and ends the term.
func (l *leader) attempt(now int64, t *task) error {
	if now < l.resting[t.source] {
		return nil
	}
	sound := len(l.state.Emitted())
	panicked := l.catch(func() { t.run(now) })
	if panicked == nil {
		return nil
	}
	t.fault = panicked.refusal()
	explained := l.suspect(panicked)
	if t.done != nil && !explained && len(l.state.Emitted()) == sound {
		return nil // a request that had changed nothing
	}
	if !explained && t.source != "" {
		l.log.Error("pausing what met the fault", "what", t.source, "seconds", restSeconds)
		l.resting[t.source] = now + restSeconds
	}
	t.finish()
	// What came before is kept, since a job that is not stored could not be set aside.
	return errors.Join(journal.ErrReload, l.append(l.state.Emitted()[:sound]))
}
