package cmdline

import (
	"cmp"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/render"
)

// FormatFlags are the options that Format reads.
func FormatFlags() []cli.Flag {
	return []cli.Flag{Value("F", "print as `json` or dsv"), Value("D", "the `delimiter` of -F dsv (default |)")}
}

// Format returns the format that -F and -D ask for.
func Format(c *cli.Context) (render.Format, error) {
	name := strings.ToLower(c.String("F"))
	switch {
	case c.IsSet("D") && name != "dsv":
		return render.Format{}, Usagef("-D needs -F dsv")
	case name == "dsv":
		return render.Format{Delimiter: cmp.Or(c.String("D"), "|")}, nil
	case name == "json" || !c.IsSet("F"):
		return render.Format{JSON: name == "json"}, nil
	}
	return render.Format{}, Usagef("illegal -F value %q; use json or dsv", name)
}

// Records fetches objects, which are few enough to hold. It returns them with the server's name and its refusals.
func Records(conn *client.Conn, query api.ObjectQuery) (all api.ObjectPage, err error) {
	for page, err := range client.Objects(conn, query) {
		if err != nil {
			return all, err
		}
		all.Server, all.Records, all.Errors = page.Server, append(all.Records, page.Records...), append(all.Errors, page.Errors...)
	}
	return all, nil
}

// CheckServer keeps what is meant for another server away from this one. An empty name means this one.
func CheckServer(conn *client.Conn, name string) error {
	name, _, _ = strings.Cut(name, ":") // a port
	if name == "" || name == "default" || name == "active" {
		return nil
	}
	page, err := client.Call(conn, api.ListObjects, api.ObjectQuery{Object: api.Server})
	if err == nil && !(job.Ref{Server: name}).IsOn(page.Server) {
		err = api.Errorf(api.InvalidRequest, "Unknown server %s: this one is %s", name, page.Server)
	}
	return err
}

// PrintRecords prints objects with all their attributes.
func PrintRecords(listing render.Listing, server string, records []attr.Record) error {
	buf := listing.Begin(nil, server)
	for _, record := range records {
		buf = listing.Append(buf, record.Name, record.Attrs)
	}
	return Print(listing.End(buf))
}

// Print writes to standard output.
func Print(text []byte) error {
	_, err := os.Stdout.Write(text)
	return err
}
