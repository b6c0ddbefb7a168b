package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A witness runs from before an upgrade until after it, on two hosts, and then starts a task on each.
const witnessScript = `cd "$PBS_O_WORKDIR"
echo began >>witness
until [ -e upgraded ]; do sleep 0.2; done
pbsdsh -u -- true && echo ended >>witness`

// upgrade takes the cluster from the commands of -from to those of -bin, one machine at a time.
func (c *cluster) upgrade(ctx context.Context) error {
	_, err := c.login.ask("qsub", "-r", "n", "-l", "select=2:ngpus=0:ncpus=1", "-l", "place=scatter", "-o", os.DevNull, "-j", "oe",
		"--", "/bin/sh", "-c", witnessScript)
	if err != nil {
		return err
	}
	if err := c.awaitWitness(ctx, "began\n"); err != nil {
		return err
	}
	if err := c.upgradeServers(ctx); err != nil {
		return err
	}
	for _, host := range append(slices.Clone(c.hosts), c.login) {
		host.bin = *bin
		host.suffer(stop, func() {})
		if err := c.awaitWork(ctx); err != nil {
			return fmt.Errorf("with %s upgraded: %w", host.name, err)
		}
	}
	if err := os.WriteFile(c.path("upgraded"), nil, 0o644); err != nil {
		return err
	}
	if err := c.awaitWitness(ctx, "began\nended\n"); err != nil {
		return err
	}
	fmt.Println("Upgrade: every machine is upgraded, and a job on two hosts ran through it.")
	return nil
}

// upgradeServers goes through each mixture of old and new servers, with a leader of either kind.
func (c *cluster) upgradeServers(ctx context.Context) error {
	s, err := c.login.awaitStatus(ctx, "three ready servers", status.ready)
	if err != nil {
		return err
	}
	old, last := c.login.bin, c.leader(s)
	followers := slices.DeleteFunc(slices.Clone(c.servers), func(m *machine) bool { return m == last })
	first, second := followers[0], followers[1]
	for _, step := range []struct {
		what     string
		server   *machine
		bin      string
		upgraded int
	}{
		{"one new follower", first, *bin, 1},
		{"two new followers", second, *bin, 2},
		{"a new leader and an old follower", last, old, 2},
		{"a server that went back to the old release", second, old, 1},
		{"that server upgraded again", second, *bin, 2},
		{"three new servers", last, *bin, 3},
	} {
		step.server.bin = step.bin
		if _, err := step.server.restart(stop); err != nil {
			return fmt.Errorf("on the way to %s: %w", step.what, err)
		}
		// The old release's command shows no versions, so the first server's is asked.
		s, err := first.awaitStatus(ctx, step.what, func(s status) bool {
			return s.ready() && s.running(first) == step.upgraded && s.Upgrading == (step.upgraded < len(c.servers))
		})
		if err != nil {
			return err
		}
		if err := c.awaitWork(ctx); err != nil {
			return fmt.Errorf("with %s: %w", step.what, err)
		}
		fmt.Printf("Upgrade: jobs run on old hosts with %s, in format %d.\n", step.what, s.Format)
	}
	return nil
}

// running counts the servers that run the same version as one of them.
func (s status) running(like *machine) (count int) {
	version := s.Servers[slices.IndexFunc(s.Servers, func(server serverStatus) bool { return server.Address == like.address })].Version
	for _, server := range s.Servers {
		if version != "" && server.Version == version {
			count++
		}
	}
	return count
}

func (c *cluster) awaitWitness(ctx context.Context, want string) error {
	return await(ctx, 2*time.Minute, func() error {
		if got, _ := os.ReadFile(c.path("witness")); string(got) != want {
			return fmt.Errorf("the job that runs through the upgrade wrote %q, and should have written %q", got, want)
		}
		return nil
	})
}

// awaitWork waits until some more of the load's jobs have begun.
func (c *cluster) awaitWork(ctx context.Context) error {
	const enough = 8
	begun := func() int {
		effects, _ := os.ReadFile(c.path("effects")) // there is none before the first job
		return strings.Count(string(effects), "began ")
	}
	before := begun()
	return await(ctx, 2*time.Minute, func() error {
		if begun() < before+enough {
			return errors.New("jobs do not start")
		}
		return nil
	})
}
