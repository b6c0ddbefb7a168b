package cmdline

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/urfave/cli/v2"
)

func TestSplitReadsAsGetoptDoes(t *testing.T) {
	flags := []cli.Flag{Switch("I", ""), Value("q", ""), Values("J", "", "t"), Switch("why", "")}
	got, err := Split(flags, strings.Fields("-Iqgpu job.sh -t 1-3 --why -q -I - -- ls -l"))
	want := Line{
		Options:  []Option{{"I", "true"}, {"q", "gpu"}, {"J", "1-3"}, {"why", "true"}, {"q", "-I"}},
		Operands: []string{"job.sh", "-"},
		Tail:     []string{"ls", "-l"},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestParseTimeMeansTheNextSuchTime(t *testing.T) {
	now := time.Date(2027, 1, 31, 10, 30, 20, 0, time.UTC)
	for text, want := range map[string]string{
		"1030":            "2027-01-31 10:30:00",
		"1029":            "2027-02-01 10:29:00",
		"300900":          "2027-03-30 09:00:00",
		"02290900":        "2028-02-29 09:00:00",
		"2001020304.05":   "2020-01-02 03:04:05",
		"203501020304.59": "2035-01-02 03:04:59",
		"2500":            "",
		"02300900":        "",
		"10:30":           "",
	} {
		got, err := ParseTime(text, now)
		if (err != nil) != (want == "") || err == nil && got.Format(time.DateTime) != want {
			t.Errorf("%s gives %v, %v; want %q", text, got, err, want)
		}
	}
}
