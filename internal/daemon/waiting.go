package daemon

import "fmt"

// Waiting says what a daemon that runs, but is not ready, waits for. It ends the wait of the command that
// detached it, with a failure if something is amiss. systemd goes on waiting for Ready.
func (p *Process) Waiting(notice string, amiss bool) {
	p.Log.Warn(notice)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.starter == nil:
		return
	case amiss:
		fmt.Fprint(p.starter, unready, notice)
	default:
		fmt.Fprint(p.starter, "kerf: ", notice, "\n", served)
	}
	p.starter.Close()
	p.starter = nil
}
