package core

import (
	"context"
	"sync"
)

// gate is a kind of work of which each user may have only so much under way. The rest waits, and delays nobody else.
type gate struct {
	name  string
	width int
}

var (
	reviewing = gate{"hooks of requests", 16}
	vetting   = gate{"runjob hooks", 8}
	expanding = gate{"ranges of hosts", 1}
	heavyWork = gate{"heavy requests", 2}
)

// gates has a turnstile for each user who is at a gate. Any goroutine may use it.
type gates struct {
	mutex sync.Mutex
	open  map[gateKey]*turnstile
}

type gateKey struct {
	gate gate
	user string
}

type turnstile struct {
	slots   chan struct{}
	holders int // and waiters
}

// enter waits for one of a user's slots. It waits no longer once ctx has ended, which ends the work too.
func (g *gates) enter(ctx context.Context, kind gate, user string) (leave func()) {
	key := gateKey{kind, user}
	slots := g.join(key)
	select {
	case slots <- struct{}{}:
		return func() {
			<-slots
			g.quit(key)
		}
	case <-ctx.Done():
		return func() { g.quit(key) }
	}
}

func (g *gates) join(key gateKey) chan struct{} {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.open == nil {
		g.open = map[gateKey]*turnstile{}
	}
	if g.open[key] == nil {
		g.open[key] = &turnstile{slots: make(chan struct{}, key.gate.width)}
	}
	g.open[key].holders++
	return g.open[key].slots
}

func (g *gates) quit(key gateKey) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.open[key].holders--
	if g.open[key].holders == 0 {
		delete(g.open, key)
	}
}
