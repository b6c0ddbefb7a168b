package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// restartServers restarts one server after another, and demands that the other two take a job each time.
// It mostly waits until "kerf status" calls all three ready, as the manual says, but like people it does not always.
//
// Every other stretch is quiet, and restarts only leaders. That is the harder case: with no
// records to send, a leader finds out that a replica is behind only at its next heartbeat.
func (c *cluster) restartServers(ctx context.Context, load *load, random *rand.Rand) error {
	const stretch = 10
	defer load.resting.Store(false)
	began := time.Now()
	var waits []time.Duration
	victim := c.servers[0]
	for done := range *restarts {
		quiet := done/stretch%2 == 1
		load.resting.Store(quiet)
		victim = c.servers[(slices.Index(c.servers, victim)+1)%len(c.servers)]
		if !quiet && random.IntN(4) == 0 {
			pause(ctx, time.Duration(random.Int64N(int64(time.Second))))
		} else {
			s, err := c.login.awaitStatus(ctx, "three ready servers", status.ready)
			if err != nil {
				return fmt.Errorf("after %d restarts: %w", done, err)
			}
			if quiet || random.IntN(2) == 0 {
				victim = c.leader(s)
			}
		}
		how := stop
		if !quiet && random.IntN(5) == 0 {
			how = kill
		}
		wait, err := victim.restart(how)
		if err != nil {
			return fmt.Errorf("in restart %d: %w", done+1, err)
		}
		waits = append(waits, wait.Round(10*time.Millisecond))
		if len(waits)%20 == 0 {
			fmt.Printf("%d restarts so far.\n", len(waits))
		}
	}
	slices.Sort(waits)
	fmt.Printf("Restarts: %d in %v. With two servers up, qsub took %v at the median and %v at most.\n",
		len(waits), time.Since(began).Round(time.Second), waits[len(waits)/2], waits[len(waits)-1])
	return nil
}

// restart ends a daemon and starts it again, and returns how long a qsub took in between.
func (m *machine) restart(how fault) (wait time.Duration, err error) {
	m.suffer(how, func() { wait, err = m.probe() })
	if err != nil {
		return wait, fmt.Errorf("after %s of %s: %w", how.name, m.name, err)
	}
	return wait, nil
}
