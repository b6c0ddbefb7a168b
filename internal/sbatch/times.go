package sbatch

import (
	"slices"
	"strings"
	"time"

	selectspec "github.com/kerf-hpc/kerf/select"
)

func (t *translator) walltime() {
	most := t.duration("time")
	if most == 0 {
		return
	}
	least := t.duration("time-min")
	if least == 0 {
		t.add("-l", "walltime="+most.String())
	} else {
		t.add("-l", "min_walltime="+least.String()+",max_walltime="+most.String())
	}
}

// duration is 0 for no limit.
func (t *translator) duration(name string) selectspec.Duration {
	o, given := t.take(name)
	if !given {
		return 0
	}
	length, valid := parseDuration(o.value)
	switch {
	case valid && length > 0:
		return length
	case valid || slices.Contains([]string{"-1", "infinite", "unlimited"}, strings.ToLower(o.value)):
		t.lacks(o, "a job with no walltime gets its queue's")
	default:
		t.unreadable(o)
	}
	return 0
}

// parseDuration reads M, M:S and H:M:S, and after days D-H, D-H:M and D-H:M:S. In PBS a bare number is seconds.
func parseDuration(text string) (total selectspec.Duration, valid bool) {
	const minute, hour, day = 60, 3600, 24 * 3600
	fields := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	units := []selectspec.Duration{minute, 1}
	switch {
	case strings.Contains(text, "-"):
		units = []selectspec.Duration{day, hour, minute, 1}
	case len(fields) > 2:
		units = []selectspec.Duration{hour, minute, 1}
	}
	for i, field := range fields {
		n, isCount := parseCount(field)
		if !isCount || i == len(units) {
			return 0, false
		}
		total += selectspec.Duration(n) * units[i]
	}
	return total, true
}

// beginForms pairs Slurm's ways to write a time with qsub's. Where no date is given, both mean the next such time.
var beginForms = [][2]string{
	{"15:04", "1504"}, {"15:04:05", "1504.05"}, {"3PM", "1504"}, {"3:04PM", "1504"}, {"3:04:05PM", "1504.05"},
	{"2006-01-02", "200601021504"}, {"2006-01-02T15:04", "200601021504"}, {"2006-01-02T15:04:05", "200601021504.05"},
	{"01/02/06", "200601021504"}, {"01/02/06-15:04", "200601021504"}, {"01/02/06-15:04:05", "200601021504.05"},
	{"010206", "200601021504"}, {"01/02", "01021504"}, {"01/02-15:04", "01021504"},
}

var namedHours = map[string]string{"MIDNIGHT": "00:00", "ELEVENSES": "11:00", "NOON": "12:00", "FIKA": "15:00", "TEATIME": "16:00"}

func (t *translator) begin() {
	o, given := t.take("begin")
	text := strings.ToUpper(o.value)
	if !given || text == "NOW" {
		return
	}
	if hour, isNamed := namedHours[text]; isNamed {
		text = hour
	}
	for _, form := range beginForms {
		if at, err := time.Parse(form[0], text); err == nil {
			t.add("-a", at.Format(form[1]))
			return
		}
	}
	t.lacks(o, `work out the time when you submit, as in: qsub -a $(date -d '+1 hour' +%Y%m%d%H%M)`)
}
