package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/pki"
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
	}, &cli.Command{
		Name: "revoke", Usage: "put hosts or a stopped server out of the cluster, or withdraw tokens", ArgsUsage: "HOSTS|HOST:PORT|TOKEN|FILE...",
		Description: "A FILE holds a token, and has a dot or a slash in its name, as mom.token. Other users can see a TOKEN that is an argument.",
		Flags:       []cli.Flag{dirFlag(), &cli.BoolFlag{Name: "tokens", DisableDefaultText: true, Usage: "withdraw every token"}},
		Action:      flagsAnywhere(revoke),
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
		_, err = fmt.Fprintln(w, token)
		return err
	})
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

func revoke(c *cli.Context, operands []string) error {
	order := clusterapi.Revocation{AllTokens: c.Bool("tokens")}
	if len(operands) == 0 && !order.AllTokens {
		return errors.New("say what to revoke: hosts such as cn[01-04], a server's HOST:PORT, a token, or --tokens")
	}
	for _, operand := range operands {
		token, notToken := readToken(operand)
		// A file that is missing must not be taken for the host gpu17 in the domain "token".
		meantAsToken := strings.HasPrefix(operand, pki.TokenPrefix) || strings.Contains(operand, "/") || strings.HasSuffix(operand, ".token")
		switch {
		case notToken == nil && (meantAsToken || strings.Contains(operand, ".")): // a plain name is a host's, whatever files there are
			order.Secrets = append(order.Secrets, token.Secret)
		case meantAsToken:
			return notToken
		case strings.Contains(operand, ":"):
			order.Names = append(order.Names, operand)
		default:
			names, err := vnode.ExpandNames(operand)
			if err != nil {
				return err
			}
			order.Names = append(order.Names, names...)
		}
	}
	_, err := askDaemon(c, clusterapi.Revoke, order)
	return err
}
