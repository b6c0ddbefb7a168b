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
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/hostname"
	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

func qselect() *cli.App {
	return &cli.App{
		Name: "qselect", Usage: "print the ids of the jobs that meet all conditions",
		Description: "A comparison OP is .eq., .ne., .ge., .gt., .le. or .lt. No match is no error.",
		Flags: []cli.Flag{
			cmdline.Values("u", "of these `users`"),
			cmdline.Value("s", "in one of these `states`, such as QH; F includes finished jobs, and X elements"),
			cmdline.Value("q", "in this `queue`"),
			cmdline.Value("N", "with this `name`"),
			cmdline.Value("A", "of this `account`"),
			cmdline.Value("P", "of this `project`"),
			cmdline.Value("h", "with exactly these `holds`"),
			cmdline.Value("r", "rerunnable or not: `y` or n"),
			cmdline.Values("l", "by `resources`: NAME.OP.VALUE[,...], such as ncpus.gt.4"),
			cmdline.Values("p", "by priority: [OP]`number`"),
			cmdline.Values("a", "by earliest start: [OP]`time`"),
			cmdline.Values("t", "by a `time`: c (submitted), e (eligible), m (changed), s (started) or a, then OP and [[CC]YY]MMDDhhmm[.SS]"),
			cmdline.Switch("x", "include finished jobs"),
			cmdline.Switch("H", "only finished jobs"),
			cmdline.Switch("J", "only arrays"),
			cmdline.Switch("T", "include the elements of arrays"),
		},
		Action: connected(selectJobs),
	}
}

func selectJobs(c *cli.Context, conn *client.Conn) error {
	query, err := queryOf(c)
	if err != nil {
		return err
	}
	known := selectspec.Builtin()
	if c.IsSet("l") {
		known, err = catalogue(conn)
		if err != nil {
			return err
		}
	}
	var conditions []condition
	for _, option := range cmdline.LineOf(c).Options {
		more, err := conditionsOf(option, known)
		if err != nil {
			return cmdline.Usagef("illegal -%s value %q: %v", option.Name, option.Value, err)
		}
		conditions = append(conditions, more...)
	}
	if query.Subjobs && !c.Bool("T") { // they are listed only for the sake of -s X
		conditions = append(conditions, func(j *job.Job) bool { return !j.ID.IsSubjob() || j.State.Over() })
	}
	for page, err := range client.Jobs(conn, query) {
		if err != nil {
			return err
		}
		var ids []byte
		for _, j := range page.Jobs {
			if !slices.ContainsFunc(conditions, func(holds condition) bool { return !holds(j) }) {
				ids = append(append(ids, j.ID.On(page.Server)...), '\n')
			}
		}
		if err := cmp.Or(cmdline.Print(ids), cmdline.Refusals("qselect", page.Errors)); err != nil {
			return err
		}
	}
	return nil
}

// queryOf returns the conditions that the server applies. A state brings in the jobs that can have it.
func queryOf(c *cli.Context) (query api.JobQuery, err error) {
	states := strings.ToUpper(c.String("s"))
	query = api.JobQuery{
		States: states, ArraysOnly: c.Bool("J"),
		Finished: c.Bool("x") || c.Bool("H") || strings.Contains(states, "F"),
		Subjobs:  c.Bool("T") || strings.Contains(states, "X"),
	}
	switch {
	case c.NArg() > 0:
		return query, cmdline.Usagef("%q is left over; qselect takes only options", c.Args().First())
	case c.IsSet("s") && states == "" || strings.Trim(states, "QHWRSEBXFTMU") != "":
		return query, cmdline.Usagef("illegal -s value %q; use letters of QHWRSEBXF", states)
	case c.IsSet("q") && c.String("q") == "":
		return query, cmdline.Usagef("-q names no queue; for all queues, leave it out")
	case c.IsSet("q"):
		query.Operands = []string{c.String("q")}
	}
	query.Users, err = cmdline.Users(c)
	return query, err
}

// catalogue returns the built-in resources, and the names and types of the site's own.
func catalogue(conn *client.Conn) (selectspec.Catalogue, error) {
	own, err := cmdline.Records(conn, api.ObjectQuery{Object: api.Resource})
	if err != nil {
		return nil, err
	}
	known := selectspec.Builtin()
	for _, record := range own.Records {
		for kind := selectspec.String; kind <= selectspec.StringArray; kind++ {
			if kind.String() == record.Attrs.Get("type", "") {
				known = append(known, selectspec.Definition{Name: record.Name, Type: kind})
			}
		}
	}
	return known, nil
}

type condition func(*job.Job) bool

// conditionsOf returns nothing for an option that the server applies.
func conditionsOf(option cmdline.Option, known selectspec.Catalogue) (conditions []condition, err error) {
	var one condition
	switch value := option.Value; option.Name {
	case "N":
		one = func(j *job.Job) bool { return j.Name == value }
	case "A":
		one = func(j *job.Job) bool { return j.Spec.Account == value }
	case "P":
		one = func(j *job.Job) bool { return j.Spec.Project == value }
	case "H":
		one = func(j *job.Job) bool { return j.State.Over() }
	case "h":
		var holds job.Holds
		holds, err = job.ParseHolds(value)
		one = func(j *job.Job) bool {
			return j.Holds == holds && !j.Blocked() || j.Holds|job.SystemHold == holds && j.Blocked()
		}
	case "r":
		var rerunnable bool
		rerunnable, err = selectspec.ParseBool(value)
		one = func(j *job.Job) bool { return j.Spec.NoRerun != rerunnable }
	case "p":
		one, err = byPriority(value)
	case "a":
		one, err = byTime("a" + value)
	case "t":
		one, err = byTime(value)
	case "l":
		return byResources(value, known)
	default:
		return nil, nil
	}
	return []condition{one}, err
}

// comparison is the results of cmp.Compare that pass.
type comparison []int

// cutComparison splits NAME.OP.VALUE. Without an OP, the text is all value, and must be equal.
func cutComparison(text string) (name string, passing comparison, value string) {
	comparisons := map[string]comparison{".eq.": {0}, ".ne.": {-1, 1}, ".ge.": {0, 1}, ".gt.": {1}, ".le.": {-1, 0}, ".lt.": {-1}}
	if dot := strings.IndexByte(text, '.'); dot >= 0 && dot+4 <= len(text) {
		if passing, found := comparisons[strings.ToLower(text[dot:dot+4])]; found {
			return text[:dot], passing, text[dot+4:]
		}
	}
	return "", comparison{0}, text
}

func byPriority(text string) (condition, error) {
	name, passing, value := cutComparison(text)
	priority, err := strconv.ParseInt(name+value, 10, 64)
	if err != nil {
		return nil, errors.New("write a number, or a comparison such as .gt.0")
	}
	return func(j *job.Job) bool { return slices.Contains(passing, cmp.Compare(j.Spec.Priority, priority)) }, nil
}

func byTime(text string) (condition, error) {
	created := func(j *job.Job) int64 { return j.Created }
	which := text[:min(1, len(text))]
	timeOf := map[string]func(*job.Job) int64{
		"a": func(j *job.Job) int64 { return j.Spec.NotBefore },
		"e": func(j *job.Job) int64 { return j.Eligible },
		"m": func(j *job.Job) int64 { return j.Modified },
		"s": (*job.Job).Started, "c": created, "q": created,
	}[which]
	name, passing, value := cutComparison(text[len(which):])
	if timeOf == nil || name != "" {
		return nil, errors.New("write one of the letters acemqs, a comparison and a time, as in s.gt.09251200")
	}
	at, err := cmdline.ParseTimeAround(value, time.Now())
	return func(j *job.Job) bool {
		return timeOf(j) != 0 && slices.Contains(passing, cmp.Compare(timeOf(j), at.Unix()))
	}, err
}

func byResources(list string, known selectspec.Catalogue) (conditions []condition, err error) {
	for text := range strings.SplitSeq(list, ",") {
		name, passing, value := cutComparison(text)
		if name == "" {
			name, value, _ = strings.Cut(text, "=")
		}
		if name == "" || value == "" {
			return nil, errors.New("write NAME.OP.VALUE, as in ncpus.gt.4")
		}
		def, err := known.Find(name)
		if err != nil {
			return nil, err
		}
		wanted, err := def.Type.Parse(value)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		conditions = append(conditions, func(j *job.Job) bool {
			has, found := j.Spec.Resources.Get(def.Name)
			return found && slices.Contains(passing, compareValues(def.Name, has, wanted))
		})
	}
	return conditions, nil
}

func compareValues(resource string, a, b selectspec.Value) int {
	if resource == "host" && hostname.Same(a.String(), b.String()) {
		return 0
	}
	if a.Type.Numeric() {
		return cmp.Compare(a.N, b.N)
	}
	return strings.Compare(a.String(), b.String())
}
