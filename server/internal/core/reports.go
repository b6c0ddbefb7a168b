package core

import (
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/report"
	"github.com/kerf-hpc/kerf/server/internal/sched"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func (r *request) reader(now int64, caller state.Caller) (report.Reader, error) {
	return report.Reader{Dir: r.path(accountingDir), User: caller.User, Privileged: caller.Privileged(), Now: now}, nil
}

func (r *request) trace(query api.TraceQuery) ([]api.TraceLine, error) {
	reader, err := read(r, r.reader)
	if err != nil {
		return nil, err
	}
	return reader.Trace(query)
}

func (r *request) usage(period api.Period) (api.UsageReport, error) {
	var running []*job.Job
	reader, err := read(r, func(now int64, caller state.Caller) (report.Reader, error) {
		for _, j := range r.state.Active() {
			running = append(running, r.live(now, j))
		}
		return r.reader(now, caller)
	})
	if err != nil {
		return api.UsageReport{}, err
	}
	return reader.Usage(period, running)
}

func (r *request) idle(period api.Period) (api.IdleReport, error) {
	reader, err := read(r, func(now int64, caller state.Caller) (report.Reader, error) {
		r.writeGPUs(now)
		return r.reader(now, caller)
	})
	if err == nil {
		err = r.books.FlushGPUs()
	}
	if err != nil {
		return api.IdleReport{}, err
	}
	return reader.Idle(period)
}

func (r *request) shares(api.None) ([]api.Standing, error) {
	return read(r, func(now int64, _ state.Caller) (standings []api.Standing, _ error) {
		for _, share := range r.state.Scheduler().Shares(now) {
			standings = append(standings, api.Standing{
				Account: share.Account, User: share.User, Shares: share.Shares, Usage: share.Usage, Factor: float64(share.Factor) / sched.MaxFactor,
			})
		}
		return standings, nil
	})
}

func (r *request) balances(api.None) ([]api.Balance, error) {
	return read(r, func(_ int64, caller state.Caller) ([]api.Balance, error) { return r.state.Balances(caller), nil })
}

func (r *request) seed(path string) (api.Seeded, error) {
	if err := r.need(attr.Manager, "seed fairshare"); err != nil {
		return api.Seeded{}, err
	}
	past, seeded, err := report.Seed(path, time.Now().Unix(), r.config.Load().Server.HalfLife)
	if err != nil {
		return seeded, err
	}
	return once(r, func(now int64, _ state.Caller) (api.Seeded, error) {
		r.state.Seed(now, past)
		return seeded, nil
	})
}
