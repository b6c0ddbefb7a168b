package commands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/jobopts"
	"github.com/kerf-hpc/kerf/internal/render"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

func rsub() *cli.App {
	return &cli.App{
		Name: "pbs_rsub", Usage: "reserve resources for a fixed time", ArgsUsage: "[--hosts HOST...]",
		Description: `Prints "R5.head CONFIRMED", or fails with the reason. Submit jobs to it with "qsub -q R5".
Give two of -R, -E and -D. With only -E or -D it starts now.
It is for operators, and for those whom the server's acl_resv_users, acl_resv_groups and
acl_resv_hosts name.`,
		Flags: []cli.Flag{
			cmdline.Value("R", "the start `time`, as [[[[CC]YY]MM]DD]hhmm[.SS]"),
			cmdline.Value("E", "the end `time`"),
			cmdline.Value("D", "the `duration`, as [[HH:]MM:]SS"),
			cmdline.Values("l", "the `resources`: select and place, and walltime in place of -D"),
			cmdline.Value("N", "its `name`"),
			cmdline.Value("A", "the `account` to charge"),
			cmdline.Value("P", "its `project`"),
			cmdline.Values("U", "the `users` who may submit to it, beside you"),
			cmdline.Value("I", "wait up to these `seconds` for the answer, which always comes at once"),
			cmdline.Switch("hosts", "reserve the named hosts for maintenance, whatever runs on them"),
			&cli.StringFlag{Name: "r", Hidden: true},
		},
		Action: connected(reserve),
	}
}

func reserve(c *cli.Context, conn *client.Conn) error {
	wanted, err := readReservation(c)
	if err != nil {
		return err
	}
	reserved, err := client.Call(conn, api.Reserve, wanted)
	if err != nil {
		return err
	}
	warn(c, reserved.Warnings)
	return cmdline.Print([]byte(reserved.ID + " CONFIRMED\n"))
}

func readReservation(c *cli.Context) (r api.Reservation, err error) {
	r = api.Reservation{
		Name: c.String("N"), Account: c.String("A"), Project: c.String("P"),
		Users: cmdline.List(strings.Join(c.StringSlice("U"), ",")),
	}
	_, notSeconds := strconv.Atoi(c.String("I"))
	switch {
	case c.IsSet("I") && notSeconds != nil:
		return r, cmdline.Usagef("illegal -I value %q; give a number of seconds", c.String("I"))
	case c.Bool("hosts") && (c.IsSet("A") || c.IsSet("P")):
		return r, cmdline.Usagef("maintenance is charged to nobody, so leave out -A and -P")
	case c.IsSet("r"):
		return r, errors.New("standing reservations (-r) are not supported; make one reservation for each occurrence")
	case c.Bool("hosts") != (c.NArg() > 0):
		return r, cmdline.Usagef("--hosts and the names of hosts go together")
	case c.Bool("hosts"):
		if r.Hosts, err = vnode.ExpandNames(strings.Join(c.Args().Slice(), ",")); err != nil {
			return r, err
		}
	}
	for _, list := range c.StringSlice("l") {
		resources, err := jobopts.Resources(list)
		if err != nil {
			return r, cmdline.Usagef("illegal -l value: %v", err)
		}
		r.Resources = jobopts.Merge(r.Resources, resources...)
	}
	duration := c.String("D")
	if at := jobopts.Index(r.Resources, attr.Setting{Name: jobopts.ResourceList, Key: "walltime"}); at >= 0 {
		walltime := r.Resources[at].Value
		if duration != "" && !sameLength(duration, walltime) {
			return r, api.Errorf(api.BadTime, "Bad time specification(s): -D %s and -l walltime=%s disagree; give only one of them", duration, walltime)
		}
		duration = walltime
		r.Resources = slices.Delete(r.Resources, at, at+1)
	}
	if r.Start, r.End, err = readSpan(c.String("R"), c.String("E"), duration, time.Now()); err != nil {
		return r, api.Errorf(api.BadTime, "Bad time specification(s): %v", err)
	}
	return r, nil
}

func sameLength(a, b string) bool {
	first, firstErr := selectspec.ParseDuration(a)
	second, secondErr := selectspec.ParseDuration(b)
	return firstErr == nil && secondErr == nil && first == second
}

func readSpan(startText, endText, durationText string, now time.Time) (start, end int64, err error) {
	from := now
	if startText != "" {
		if from, err = cmdline.ParseTime(startText, now); err != nil {
			return 0, 0, err
		}
	}
	var length selectspec.Duration
	if durationText != "" {
		if length, err = selectspec.ParseDuration(durationText); err != nil {
			return 0, 0, err
		}
	}
	if endText == "" && durationText == "" {
		return 0, 0, errors.New("give its end with -E, or its duration with -D")
	} else if endText == "" {
		return from.Unix(), from.Unix() + int64(length), nil
	}
	to, err := cmdline.ParseTime(endText, from)
	switch {
	case err != nil || durationText == "":
		return from.Unix(), to.Unix(), err
	case startText != "" && to.Unix()-from.Unix() != int64(length):
		return 0, 0, errors.New("-R, -E and the duration (-D or walltime) disagree; give only two of them")
	}
	return to.Unix() - int64(length), to.Unix(), nil
}

func rdel() *cli.App {
	return &cli.App{
		Name: "pbs_rdel", Usage: "delete reservations, with their jobs", ArgsUsage: "RESERVATION...",
		Action: connected(func(c *cli.Context, conn *client.Conn) error {
			if c.NArg() == 0 {
				return cmdline.Usagef("name at least one reservation")
			}
			refusals, err := eachOf(c.Args().Slice(), func(id string) error {
				_, err := client.Call(conn, api.Unreserve, id)
				return err
			})
			return cmp.Or(err, cmdline.Refusals("pbs_rdel", refusals))
		}),
	}
}

func rstat() *cli.App {
	return &cli.App{
		Name: "pbs_rstat", Usage: "show reservations", ArgsUsage: "[RESERVATION...]",
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "f", Aliases: []string{"F"}, Usage: "show every attribute", DisableDefaultText: true},
			cmdline.Switch("B", "show only the ids"),
			cmdline.Switch("S", "show the table (default)"),
		},
		Action: connected(showReservations),
	}
}

func showReservations(c *cli.Context, conn *client.Conn) error {
	options := cmdline.LineOf(c).Options
	if slices.ContainsFunc(options, func(o cmdline.Option) bool { return o.Name != options[0].Name }) {
		return cmdline.Usagef("give only one of -f, -B and -S")
	}
	all, err := cmdline.Records(conn, api.ObjectQuery{Object: api.Resv, Names: c.Args().Slice()})
	switch {
	case err != nil:
		return err
	case c.Bool("f"):
		err = cmdline.PrintRecords(render.Listing{Heading: "Resv ID: "}, all.Server, all.Records)
	case c.Bool("B"):
		for _, record := range all.Records {
			fmt.Println("Name:", record.Name)
		}
	case len(all.Records) > 0:
		err = cmdline.Print(reservationTable(all.Records, time.Now()))
	}
	return cmp.Or(err, cmdline.Refusals("pbs_rstat", all.Errors))
}

func reservationTable(records []attr.Record, now time.Time) []byte {
	states := map[string]string{"RESV_CONFIRMED": "CO", "RESV_RUNNING": "RN", "RESV_DEGRADED": "DG", "RESV_IN_CONFLICT": "IC", "RESV_BEING_DELETED": "BD"}
	width := 10 // an id is never cut
	for _, record := range records {
		width = max(width, len(record.Name))
	}
	buf := fmt.Appendf(nil, "%-*s Queue    User     State             Start / Duration / End              \n%s\n", width, "Resv ID", strings.Repeat("-", 59+width))
	for _, record := range records {
		get := func(name string) string { return render.Safe(record.Attrs.Get(name, "")) }
		moment := func(name string) string {
			unix, _ := strconv.ParseInt(get(name), 10, 64)
			return render.Moment(time.Unix(unix, 0), now)
		}
		buf = fmt.Appendf(buf, "%-*s %-8s %-8.8s %-5s %17s / %s / %-17s\n", width, record.Name, cmp.Or(get("queue"), "--"), get("Reserve_Owner"),
			cmp.Or(states[get("reserve_state")], get("reserve_state")), moment("reserve_start"), get("reserve_duration"), moment("reserve_end"))
	}
	return buf
}
