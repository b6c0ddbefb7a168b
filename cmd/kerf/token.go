package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/hostname"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "token", Usage: "print a token with which hosts join", ArgsUsage: "mom|login|server",
		Flags: []cli.Flag{
			dirFlag(),
			&cli.StringFlag{Name: "ttl", Value: "1h", Usage: "how `long` it can be used, such as 30m or 48:00:00, or with --hosts never"},
			&cli.StringFlag{Name: "hosts", Usage: "the only `names` that may use it, such as cn[01-64]; they may join again after losing their disks"},
			&cli.StringFlag{Name: "o", Value: "-", TakesFile: true, Usage: "the `file` to write, which only you can then read, or - for standard output"},
		},
		Action: flagsAnywhere(makeToken),
	})
}

func makeToken(c *cli.Context, operands []string) (err error) {
	if len(operands) != 1 {
		return errors.New(`say what the token is for: "kerf token mom", "kerf token login" or "kerf token server"`)
	}
	order := clusterapi.TokenOrder{Role: strings.ToLower(operands[0])}
	if order.Lifetime, err = parseLifetime(c.String("ttl")); err != nil {
		return err
	}
	if c.IsSet("hosts") {
		if order.Hosts, err = vnode.ExpandNames(c.String("hosts")); err != nil {
			return err
		}
	}
	return writeOutput(c.String("o"), func(w io.Writer) error {
		token, err := askDaemon(c, clusterapi.MakeToken, order) // only once there is somewhere to put it
		if err != nil {
			return err
		}
		warnOfReturns(c, order.Hosts)
		_, err = fmt.Fprintln(w, token)
		return err
	})
}

// warnOfReturns names the revoked hosts among many, since a range such as cn[01-64] takes them in unnoticed.
func warnOfReturns(c *cli.Context, hosts []string) {
	if len(hosts) < 2 {
		return
	}
	revoked, _ := askDaemon(c, clusterapi.ListRevoked, api.None{}) // a server of release 0.1.0 has no such list
	var returning []string
	for _, host := range revoked {
		if !host.LeftOut && slices.ContainsFunc(hosts, func(name string) bool { return hostname.Same(name, host.Name) }) {
			returning = append(returning, host.Name)
		}
	}
	if len(returning) > 0 {
		tell(`this token lets in %s, which had been revoked; "kerf revoke" with those names keeps them out`, vnode.CompressNames(returning))
	}
}

func parseLifetime(text string) (time.Duration, error) {
	const longest = 100 * 365 * 24 * 3600
	if strings.EqualFold(text, "never") {
		return 0, nil
	}
	if lifetime, err := time.ParseDuration(text); err == nil && lifetime > 0 {
		return lifetime, nil
	}
	if seconds, err := selectspec.ParseDuration(text); err == nil && seconds > 0 && seconds < longest {
		return time.Duration(seconds) * time.Second, nil
	}
	return 0, fmt.Errorf("--ttl %+.40q is no length of time: write it like 30m, 12h, 48:00:00 or never", text)
}
