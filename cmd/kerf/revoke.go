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
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/render"
	"github.com/kerf-hpc/kerf/vnode"
)

func init() {
	commands = append(commands, &cli.Command{
		Name: "revoke", Usage: "put hosts or a stopped server out of the cluster, or withdraw tokens", ArgsUsage: "HOSTS|HOST:PORT|TOKEN|FILE...",
		Description: "A revoked host stays out until it joins with a token that was made afterwards, and then has its settings back.\n" +
			"A FILE holds a token, and has a dot or a slash in its name, as mom.token. Other users can see a TOKEN that is an argument.",
		Flags: []cli.Flag{
			dirFlag(),
			&cli.BoolFlag{Name: "tokens", DisableDefaultText: true, Usage: "withdraw every token"},
			&cli.BoolFlag{Name: "list", DisableDefaultText: true, Usage: "revoke nothing, and show who is out"},
			&cli.StringFlag{Name: "F", Usage: "with --list, print as `json`"},
		},
		Action: flagsAnywhere(revoke),
	})
}

func revoke(c *cli.Context, operands []string) error {
	order := clusterapi.Revocation{AllTokens: c.Bool("tokens")}
	switch revokes := len(operands) > 0 || order.AllTokens; {
	case c.Bool("list") && revokes:
		return errors.New("--list revokes nothing: give it alone, or leave it out")
	case c.Bool("list"):
		return listRevoked(c)
	case c.IsSet("F"):
		return errors.New("-F is for --list")
	case !revokes:
		return errors.New("say what to revoke: hosts such as cn[01-04], a server's HOST:PORT, a token, or --tokens")
	}
	for _, operand := range operands {
		if err := addToRevocation(&order, operand); err != nil {
			return err
		}
	}
	aftermath, err := askDaemon(c, clusterapi.Revoke, order)
	if err != nil {
		return err
	}
	if aftermath.Withdrawn > 0 {
		tell("tokens that would have let it back in, and are withdrawn too: %d", aftermath.Withdrawn)
	}
	if aftermath.OpenTokens > 0 {
		tell(`tokens that still let hosts in under other names: %d; if a revoked host was broken into, run "kerf revoke --tokens"`, aftermath.OpenTokens)
	}
	if len(aftermath.Servers) > 0 {
		tell(`the CA's key may lie on %s; unless that is in safe hands, run "kerf ca change"`, strings.Join(aftermath.Servers, ", "))
	}
	return nil
}

func addToRevocation(order *clusterapi.Revocation, operand string) error {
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
		if len(order.Names)+len(names) > clusterapi.MostNames {
			return fmt.Errorf("that is over the limit of %d hosts at once: revoke them in parts", clusterapi.MostNames)
		}
		order.Names = append(order.Names, names...)
	}
	return nil
}

// revokedHost is an element of the output of --list -F json.
type revokedHost struct {
	Name  string    `json:"name"`
	Role  string    `json:"role"`
	Time  time.Time `json:"time"`
	By    string    `json:"by"`
	Cause string    `json:"cause"`
}

func listRevoked(c *cli.Context) error {
	asJSON, err := wantsJSON(c)
	if err != nil {
		return err
	}
	list, err := askDaemon(c, clusterapi.ListRevoked, api.None{})
	if err != nil {
		return err
	}
	hosts := []revokedHost{}
	for _, host := range list {
		cause := "revoked"
		if host.LeftOut {
			cause = "missed the change of CA"
		}
		hosts = append(hosts, revokedHost{host.Name, host.Role, time.Unix(host.Time, 0), host.By, cause})
	}
	if asJSON {
		return printJSON(map[string][]revokedHost{"revoked": hosts})
	}
	if len(hosts) == 0 {
		return nil
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "Host\tRole\tSince\tBy\tCause")
	for _, host := range hosts {
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", render.Safe(host.Name), host.Role, host.Time.Format(timeWithZone), render.Safe(host.By), host.Cause)
	}
	return out.Flush()
}
