package sim

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	selectspec "github.com/kerf-hpc/kerf/select"
)

var (
	neededColumns   = []string{"id", "submit", "runtime", "walltime", "user", "queue", "select"}
	optionalColumns = []string{"place", "group", "account", "project"}
)

// ReadCSV reads a table of jobs as spreadsheets save it: in UTF-8 or UTF-16, with any line ends,
// with commas, semicolons or tabs, and with its columns in any order and letter case.
func ReadCSV(path string) (*Workload, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separatorOf(text), -1
	reader.TrimLeadingSpace = reader.Comma != '\t'
	w, lines := &Workload{Name: path, strict: true}, map[string]int{}
	var header []string
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return w.nonEmpty()
		} else if syntax, is := errors.AsType[*csv.ParseError](err); is {
			return nil, fmt.Errorf("%s line %d: %w", path, syntax.StartLine, syntax.Err)
		}
		line, _ := reader.FieldPos(0)
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		switch {
		case strings.Join(cells, "") == "" || header == nil && strings.HasPrefix(strings.ToLower(cells[0]), "sep="):
		case header == nil:
			header, err = readHeader(cells)
		default:
			var j Job
			if j, err = readRow(header, cells, reader.Comma); err == nil && lines[j.ID] != 0 {
				err = fmt.Errorf("id %+.40q is on line %d too; give each job its own", j.ID, lines[j.ID])
			}
			j.Line, lines[j.ID] = line, line
			w.Jobs = append(w.Jobs, j)
		}
		if err != nil {
			return nil, fmt.Errorf("%s line %d: %w", path, line, err)
		}
	}
}

// separatorOf goes by the first line that has one: the header, or Excel's "sep=;".
func separatorOf(text string) rune {
	if i := strings.IndexAny(text, ",;\t"); i >= 0 {
		return rune(text[i])
	}
	return ','
}

func readHeader(cells []string) ([]string, error) {
	for i, cell := range cells {
		cells[i] = strings.ToLower(cell)
		if known := slices.Concat(neededColumns, optionalColumns); slices.Contains(known, cells[i]) && slices.Contains(cells[:i], cells[i]) {
			return nil, fmt.Errorf("there are two columns named %s; remove one", cells[i])
		}
	}
	for _, name := range neededColumns {
		if !slices.Contains(cells, name) {
			return nil, fmt.Errorf("there is no column named %s; the first line must name %s", name, strings.Join(neededColumns, ","))
		}
	}
	return cells, nil
}

func readRow(header, cells []string, separator rune) (j Job, err error) {
	if len(cells) > len(header) && strings.Join(cells[len(header):], "") != "" {
		return j, fmt.Errorf("it has %d cells and the header %d; put quotes around a cell that holds %q", len(cells), len(header), separator)
	}
	if missing := slices.IndexFunc(neededColumns, func(name string) bool { return slices.Index(header, name) >= len(cells) }); missing >= 0 {
		return j, fmt.Errorf("it has %d cells, and none for %s", len(cells), neededColumns[missing])
	}
	cell := func(name string) string {
		if i := slices.Index(header, name); i >= 0 && i < len(cells) {
			return cells[i]
		}
		return ""
	}
	j = Job{
		ID: cell("id"), User: cell("user"), Queue: cell("queue"), Select: cell("select"), Place: cell("place"),
		Group: cell("group"), Account: cell("account"), Project: cell("project"),
	}
	if j.ID == "" {
		return j, errors.New("the id is empty")
	}
	for i, at := range []*int64{&j.Submit, &j.Runtime, &j.Walltime} {
		name := neededColumns[i+1]
		if name == "walltime" && cell(name) == "" {
			continue
		}
		if *at, err = parseSeconds(cell(name), separator); err != nil {
			return j, fmt.Errorf("%s: %w", name, err)
		}
	}
	return j, nil
}

// grouped is a number such as 3,600, which is 3600 in one country and 3.6 in the next.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}([,.]\d{3})+$`)

func parseSeconds(text string, separator rune) (int64, error) {
	if strings.Contains(text, ":") {
		duration, err := selectspec.ParseDuration(text)
		return int64(duration), err
	}
	if grouped.MatchString(text) && (separator == ';' || strings.Contains(text, ",")) {
		return 0, fmt.Errorf("%+.40q could have a decimal mark or a thousands mark; save it with neither", text)
	}
	seconds, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if inRange := seconds >= 0 && seconds <= float64(selectspec.MaxDuration); err != nil || !inRange {
		return 0, fmt.Errorf("%+.40q is not a number of seconds from 0 to 3e9", text)
	}
	return int64(math.Round(seconds)), nil
}

// WriteSchedule writes each job's last run, in the order of the workload.
func (r *Replay) WriteSchedule(w io.Writer) error {
	table := csv.NewWriter(w)
	_ = table.Write([]string{"id", "submit", "start", "end", "exec_vnode"}) // Error reports it
	for i, j := range r.workload.Jobs {
		row := []string{j.ID, strconv.FormatInt(j.Submit, 10), "", "", ""}
		if _, err := strconv.Atoi(j.ID); err != nil && strings.ContainsAny(j.ID[:min(1, len(j.ID))], "=+-@") {
			row[0] = "'" + j.ID // or a spreadsheet would run it as a formula
		}
		if o := r.outcomes[i]; o.ran {
			row[2], row[3], row[4] = strconv.FormatInt(o.start, 10), strconv.FormatInt(o.end, 10), o.execVnode
		}
		_ = table.Write(row)
	}
	table.Flush()
	return table.Error()
}
