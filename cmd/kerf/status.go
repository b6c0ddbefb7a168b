package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "status", Usage: "show the servers, and count hosts and jobs; fails if no server leads",
		Flags:  []cli.Flag{dirFlag(), &cli.StringFlag{Name: "F", Usage: "print as `json`"}},
		Before: noOperands, Action: showStatus,
	})
}

// clusterStatus is the output of -F json.
type clusterStatus struct {
	Name       string         `json:"name"`
	Version    string         `json:"version"`
	Leader     string         `json:"leader"`
	Replicated bool           `json:"replicated"`
	Format     int            `json:"format"` // in which the journal is written; 0 while no server leads
	Upgrading  bool           `json:"upgrading"`
	Servers    []serverStatus `json:"servers"`
	Hosts      struct {
		Total   int `json:"total"`
		Down    int `json:"down"`
		Offline int `json:"offline"`
	} `json:"hosts"`
	GPUs struct {
		Total int `json:"total"`
		Busy  int `json:"busy"`
	} `json:"gpus"`
	Jobs struct {
		Total   int `json:"total"`
		Running int `json:"running"`
		Queued  int `json:"queued"`
		Held    int `json:"held"`
	} `json:"jobs"`
}

type serverStatus struct {
	Address string `json:"address"`
	State   string `json:"state"`
	Applied uint64 `json:"applied"`
	Version string `json:"version"` // "" if it is not known
	Format  int    `json:"format"`  // the newest that it reads; 0 if that is not known
}

func showStatus(c *cli.Context) error {
	if c.IsSet("F") && !strings.EqualFold(c.String("F"), "json") {
		return fmt.Errorf("illegal -F value %+.40q; use json", c.String("F"))
	}
	status, err := fetchStatus(c)
	// An election is worth waiting for. Without a majority there is none.
	for began := time.Now(); err == nil && status.Leader == "" && status.hasMajority() && time.Since(began) < client.Patience; {
		time.Sleep(250 * time.Millisecond)
		status, err = fetchStatus(c)
	}
	if err != nil {
		return err
	}
	if c.IsSet("F") {
		out := json.NewEncoder(os.Stdout)
		out.SetIndent("", "  ")
		err = out.Encode(status)
	} else {
		err = status.print()
	}
	if err == nil && status.Leader == "" {
		err = errors.New("no server leads: start those that are down, or see the servers' logs")
	}
	return err
}

func fetchStatus(c *cli.Context) (clusterStatus, error) {
	overview, err := fetchOverview(c)
	pulse, counts := overview.Pulse, overview.Pulse.Counts
	s := clusterStatus{Name: counts.Name, Version: pulse.Build, Leader: pulse.Leader, Replicated: overview.Roster.Replicated}
	for seat, state := range overview.Roster.States {
		if address := overview.Roster.Servers[seat]; address != "" {
			s.Servers = append(s.Servers, serverStatus{address, state.State, state.Applied, state.Build, state.Format})
		}
	}
	if !s.hasMajority() {
		s.Leader = "" // one that is cut off takes a while to notice
	}
	if s.Leader != "" {
		s.Format = max(pulse.Format, 1) // Kerf 0.1.0 names none
		s.Upgrading = slices.ContainsFunc(s.Servers, func(server serverStatus) bool {
			return server.Version != "" && (server.Version != s.Version || server.Format > s.Format)
		})
	}
	s.Hosts.Total, s.Hosts.Down, s.Hosts.Offline = counts.Hosts, counts.HostsDown, counts.HostsOffline
	s.GPUs.Total, s.GPUs.Busy = counts.GPUs, counts.GPUsBusy
	s.Jobs.Total, s.Jobs.Running, s.Jobs.Queued, s.Jobs.Held = counts.Unfinished, counts.Running, counts.Queued, counts.Held
	return s, err
}

// fetchOverview asks again while the answer comes from a server of Kerf 0.1.0, since any server
// may give it, and those know neither the others' versions nor whether their replicas are current.
func fetchOverview(c *cli.Context) (clusterapi.Overview, error) {
	hasVersion := func(server clusterapi.ServerState) bool { return server.Build != "" }
	for giveUp := time.Now().Add(time.Second); ; time.Sleep(10 * time.Millisecond) {
		overview, err := askDaemon(c, clusterapi.Status, api.None{})
		if err != nil || !overview.Roster.Replicated || slices.ContainsFunc(overview.Roster.States, hasVersion) || time.Now().After(giveUp) {
			return overview, err
		}
	}
}

// answering counts the servers that are not down.
func (s clusterStatus) answering() (n int) {
	for _, server := range s.Servers {
		if server.State != clusterapi.Down {
			n++
		}
	}
	return n
}

func (s clusterStatus) hasMajority() bool { return !s.Replicated || s.answering() >= 2 }

func (s clusterStatus) print() error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "Leader\t%s\n", cmp.Or(s.Leader, "none"))
	for _, server := range s.Servers {
		fmt.Fprintf(out, "Server\t%s  %s", server.Address, server.State)
		if server.Applied > 0 {
			fmt.Fprintf(out, ", at record %d", server.Applied)
		}
		if server.Version != "" {
			fmt.Fprintf(out, ", Kerf %s, reads format %d", server.Version, server.Format)
		}
		fmt.Fprintln(out)
	}
	if s.Upgrading {
		fmt.Fprintf(out, "Upgrade\tunfinished: the journal stays in format %d until every server is up and runs the new version\n", s.Format)
	}
	if s.Leader != "" {
		fmt.Fprintf(out, "Cluster\t%s, Kerf %s\n", s.Name, s.Version)
		fmt.Fprintf(out, "Hosts\t%d: %d down, %d offline\n", s.Hosts.Total, s.Hosts.Down, s.Hosts.Offline)
		fmt.Fprintf(out, "GPUs\t%d: %d busy\n", s.GPUs.Total, s.GPUs.Busy)
		fmt.Fprintf(out, "Jobs\t%d: %d running, %d queued, %d held\n", s.Jobs.Total, s.Jobs.Running, s.Jobs.Queued, s.Jobs.Held)
	}
	return out.Flush()
}
