package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/vnode"
)

func init() {
	format := &cli.StringFlag{Name: "F", Usage: "print as `json`"}
	wait := &cli.DurationFlag{Name: "wait", Value: 30 * time.Second, Usage: "how `long` to follow the change, which goes on without this command"}
	commands = append(commands, &cli.Command{
		Name: "ca", Usage: "show or change the cluster's certificate authority",
		Subcommands: []*cli.Command{{
			Name: "show", Usage: "show the CA, and what a change of it waits for",
			Flags: []cli.Flag{dirFlag(), format}, Before: noOperands, Action: inEitherFormat(showCA),
		}, {
			Name: "change", Usage: "move the cluster to a new CA, while jobs run on",
			Description: "The change ends by itself once every member has moved, and no token for named hosts pins the old CA.\n" +
				"The command fails if it has not ended within --wait. Run again meanwhile, it follows the same change.",
			Flags: []cli.Flag{dirFlag(), format, wait}, Before: noOperands, Action: inEitherFormat(changeCA),
		}, {
			Name: "finish", Usage: "end a change now, without the members that are away",
			Description: "It withdraws the tokens of the old CA. Each member that is left out needs a new token, and then has its settings back.",
			Flags:       []cli.Flag{dirFlag(), format}, Before: noOperands, Action: inEitherFormat(finishCA),
		}},
	})
}

// caStatus is the output of -F json.
type caStatus struct {
	CA       string          `json:"ca"`
	Made     time.Time       `json:"made"`
	Changing bool            `json:"changing"`
	OldCA    string          `json:"old_ca,omitempty"`
	Members  int             `json:"members"`
	Moved    int             `json:"moved"`
	Waiting  []awaitedMember `json:"waiting"`
	// OldTokens holds the hosts of each.
	OldTokens []string `json:"old_tokens"`
	LeftOut   []string `json:"left_out,omitempty"`
}

type awaitedMember struct {
	Name    string `json:"name"`
	Role    string `json:"role"`
	State   string `json:"state,omitempty"`
	Version string `json:"version,omitempty"`
}

// errUnfinished comes with a status, which is printed all the same.
var errUnfinished = errors.New(`the change has not ended, and goes on by itself: start or upgrade the members that it waits for, ` +
	`replace the old tokens and withdraw them with "kerf revoke FILE", or end it without them with "kerf ca finish"`)

func inEitherFormat(action func(*cli.Context) (caStatus, error)) cli.ActionFunc {
	return func(c *cli.Context) error {
		asJSON, err := wantsJSON(c)
		if err != nil {
			return err
		}
		status, err := action(c)
		switch {
		case err != nil && !errors.Is(err, errUnfinished):
			return err
		case asJSON:
			return errors.Join(printJSON(status), err)
		}
		return errors.Join(status.print(), err)
	}
}

func showCA(c *cli.Context) (caStatus, error) {
	shown, err := askDaemon(c, clusterapi.ShowAuthority, api.None{})
	status := caStatus{
		CA: shown.Hash, Made: time.Unix(shown.Made, 0), Changing: shown.Outgoing != "", OldCA: shown.Outgoing,
		Members: shown.Members, Moved: shown.Members - len(shown.Waiting), Waiting: []awaitedMember{}, OldTokens: []string{},
	}
	for _, member := range shown.Waiting {
		status.Waiting = append(status.Waiting, awaitedMember{member.Name, member.Role, member.State, member.Build})
	}
	for _, hosts := range shown.Tokens {
		status.OldTokens = append(status.OldTokens, vnode.CompressNames(hosts))
	}
	return status, err
}

func changeCA(c *cli.Context) (caStatus, error) {
	if c.Duration("wait") < 0 {
		return caStatus{}, errors.New("--wait cannot be negative: write it like 0, 30s or 1h")
	}
	status, err := showCA(c)
	if err == nil && !status.Changing {
		_, err = askDaemon(c, clusterapi.ChangeAuthority, status.CA)
	}
	if err != nil {
		return status, err
	}
	giveUp, told := time.Now().Add(c.Duration("wait")), -1
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		status, err = showCA(c)
		if err != nil || !status.Changing {
			return status, err
		}
		if !time.Now().Before(giveUp) {
			return status, errUnfinished
		}
		if status.Moved != told {
			told = status.Moved
			tell("%d of %d members have moved to the new CA", status.Moved, status.Members)
		}
		time.Sleep(min(pause, time.Until(giveUp)))
	}
}

func finishCA(c *cli.Context) (caStatus, error) {
	status, err := showCA(c)
	if err != nil {
		return status, err
	}
	if !status.Changing {
		tell(`no change of the CA is under way; "kerf ca change" begins one`)
		return status, nil
	}
	leftOut, err := askDaemon(c, clusterapi.FinishChange, api.None{})
	if err != nil {
		return status, err
	}
	status, err = showCA(c)
	status.LeftOut = leftOut
	return status, err
}

func (s caStatus) print() error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "CA\t%.16s, made %s\n", s.CA, s.Made.Format(timeWithZone))
	if s.Changing {
		fmt.Fprintf(out, "Old CA\t%.16s, which still serves\n", s.OldCA)
	}
	fmt.Fprintf(out, "Members\t%d of %d trust the CA alone\n", s.Moved, s.Members)
	var kinds []string
	names := map[string][]string{}
	for _, member := range s.Waiting {
		kind := member.kind()
		if names[kind] == nil {
			kinds = append(kinds, kind)
		}
		names[kind] = append(names[kind], member.Name)
	}
	for _, kind := range kinds {
		fmt.Fprintf(out, "Waits for\t%s (%s)\n", listMembers(names[kind]), render.Safe(kind))
	}
	for _, hosts := range s.OldTokens {
		fmt.Fprintf(out, "Waits for\tthe withdrawal of the old token for %s\n", render.Safe(hosts))
	}
	if len(s.LeftOut) > 0 {
		fmt.Fprintf(out, "Left out\t%s; each needs a new token\n", listMembers(s.LeftOut))
	}
	return out.Flush()
}

func (m awaitedMember) kind() string {
	words := []string{m.Role}
	if m.State != "" {
		words = append(words, m.State)
	}
	if m.Version != "" {
		words = append(words, "Kerf "+m.Version)
	}
	return strings.Join(words, ", ")
}

// listMembers writes hosts as ranges, and servers' addresses in full.
func listMembers(names []string) string {
	var hosts, words []string
	for _, name := range names {
		if strings.Contains(name, ":") {
			words = append(words, name)
		} else {
			hosts = append(hosts, name)
		}
	}
	if len(hosts) > 0 {
		words = append(words, vnode.CompressNames(hosts))
	}
	return render.Safe(strings.Join(words, ","))
}
