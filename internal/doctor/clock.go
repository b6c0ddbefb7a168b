package doctor

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// noticedSkew shows in the times of jobs and logs.
	noticedSkew = 2 * time.Second
	setTheClock = `set the clock, and keep it set with chrony or "timedatectl set-ntp true"`
)

func (h *host) checkClock(_ context.Context, r *report) {
	if authority, err := x509.ParseCertificate(h.papers.Authority); err == nil && time.Now().Before(authority.NotBefore) {
		r.fail("it is before "+authority.NotBefore.Format(time.DateOnly)+", from when the cluster's certificates are valid", setTheClock)
		return
	}
	if h.pid != 0 {
		if a := h.cluster(); a.Pulse.Clock != 0 {
			compareClocks(r, a.asked, time.UnixMilli(a.Pulse.Clock), a.heard)
			return
		}
	}
	if state, err := unix.Adjtimex(&unix.Timex{}); err != nil || state == unix.TIME_ERROR {
		r.warn("nothing keeps it set, and no server answers to compare it with", setTheClock)
	}
	r.otherwise("synchronised")
}

// compareClocks judges a time that the server read between two of this host's.
func compareClocks(r *report, before, server, after time.Time) {
	if ahead := before.Sub(server); ahead > noticedSkew {
		r.warn(fmt.Sprintf("%v ahead of the server's", ahead.Round(time.Second)), setTheClock)
	} else if behind := server.Sub(after); behind > noticedSkew {
		r.warn(fmt.Sprintf("%v behind the server's", behind.Round(time.Second)), setTheClock)
	}
	r.otherwise("agrees with the server's")
}
