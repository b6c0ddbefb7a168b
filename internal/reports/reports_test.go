package reports

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-hpc/kerf/internal/api"
)

func printed(t *testing.T, table *Table, format string) string {
	var out strings.Builder
	write, err := Writer(format)
	if err == nil {
		table.Period = nil
		err = write(table, &out)
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestUsersTextStaysTextInEveryFormat(t *testing.T) {
	report := api.UsageReport{Rows: []api.UsageRow{
		{User: "alice", Account: "=1+1,\"x\"\n\x1b", Jobs: 1, GPUSeconds: 1800, MeasuredGPUSeconds: 100, WorkedGPUSeconds: 50},
		{User: "alice", Account: "007", Jobs: 1, CoreSeconds: 3600},
		{User: "bob", Account: "007", Jobs: 2, CoreSeconds: 3600},
	}}
	for format, want := range map[string]string{
		"CSV": `account,jobs,core_hours,gpu_hours,gpu_percent
007,3,2,0,
"'=1+1,""x""\n\x1b",1,0,0.5,50
`,
		"table": `account          jobs  core_hours  gpu_hours  gpu_percent
007                 3        2.00       0.00            -
=1+1,"x"\n\x1b      1        0.00       0.50           50
total               4        2.00       0.50           50
`,
		"json": `{"rows":[{"account":"007","jobs":3,"core_hours":2,"gpu_hours":0,"gpu_percent":null},` +
			`{"account":"=1+1,\"x\"\n\u001b","jobs":1,"core_hours":0,"gpu_hours":0.5,"gpu_percent":50}],` +
			`"totals":{"total":{"jobs":4,"core_hours":2,"gpu_hours":0.5,"gpu_percent":50}}}`,
	} {
		got := printed(t, Usage(report, []string{"account"}), format)
		if format == "json" {
			got = strings.Join(strings.Fields(got), "")
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(format, diff)
		}
	}
}

func TestAnOutageIsNeitherBusyNorIdle(t *testing.T) {
	table := Idle(api.IdleReport{Rows: []api.IdleRow{
		{State: "busy", GPUSeconds: 3 * hour}, {State: "offline", GPUSeconds: hour}, {State: api.Unrecorded, GPUSeconds: 9 * hour},
	}})
	got := strings.Join(strings.Fields(printed(t, table, "table")), " ")
	if !strings.HasSuffix(got, "busy 3.00 75.0 idle 1.00 25.0 capacity 4.00 100.0 unrecorded 9.00 -") {
		t.Error(got)
	}
}

func TestParsePeriod(t *testing.T) {
	now := time.Date(2026, 3, 10, 15, 0, 0, 0, time.UTC)
	for typed, want := range map[string]string{
		"2025|2025":             "2025-01-01 00:00|2026-01-01 00:00",
		"2026-02|2026-2":        "2026-02-01 00:00|2026-03-01 00:00",
		" 20260301 |2026-03-02": "2026-03-01 00:00|2026-03-03 00:00",
		"Yesterday|today":       "2026-03-09 00:00|2026-03-11 00:00",
		"2w|12h":                "2026-02-24 15:00|2026-03-10 03:00",
		"2026-03-02 14:05|2026-03-02T18:00:00+02:00": "2026-03-02 14:05|2026-03-02 16:00",
		"03/02/2026|": "is no time",
		"2026-02-30|": "is no time",
		"2026|2025":   "must end after",
		"|1969":       "must end after",
		"2027|":       "in the future",
	} {
		from, to, _ := strings.Cut(typed, "|")
		period, err := ParsePeriod(from, to, now)
		const minute = "2006-01-02 15:04"
		got := time.Unix(period.From, 0).UTC().Format(minute) + "|" + time.Unix(period.To, 0).UTC().Format(minute)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}
