package reports

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
)

// A date names a whole year, month or day, and a time one moment.
var calendar = []struct {
	layout              string
	years, months, days int
}{
	{"2006", 1, 0, 0}, {"2006-1", 0, 1, 0}, {"2006-1-2", 0, 0, 1}, {"20060102", 0, 0, 1},
	{layout: "2006-1-2 15:04"}, {layout: "2006-1-2 15:04:05"}, {layout: "2006-1-2 15:04:05Z07:00"},
}

var ago = regexp.MustCompile(`^(\d{1,5}) ?([HDW])$`)

// ParsePeriod reads the ends of a report, either of which may be "". A date that ends it is included.
func ParsePeriod(from, to string, now time.Time) (period api.Period, err error) {
	if from != "" {
		start, _, err := parseSpan(from, now)
		if err != nil {
			return period, err
		}
		period.From = max(0, start.Unix())
	}
	if to != "" {
		_, end, err := parseSpan(to, now)
		if err != nil {
			return period, err
		}
		if period.To = end.Unix(); period.To <= period.From {
			return period, errors.New("the period must end after it begins")
		}
	}
	if period.From > now.Unix() {
		return period, errors.New("the period begins in the future")
	}
	return period, nil
}

func parseSpan(typed string, now time.Time) (start, end time.Time, err error) {
	text := strings.ToUpper(strings.Join(strings.Fields(typed), " "))
	if parts := ago.FindStringSubmatch(text); parts != nil {
		n, _ := strconv.Atoi(parts[1])
		if start = now.Add(-time.Duration(n) * time.Hour); parts[2] != "H" {
			start = now.AddDate(0, 0, -n*map[string]int{"D": 1, "W": 7}[parts[2]])
		}
		return start, start, nil
	}
	if back, named := map[string]int{"TODAY": 0, "YESTERDAY": 1}[text]; named {
		text = now.AddDate(0, 0, -back).Format(time.DateOnly)
	}
	for _, form := range calendar {
		if start, err := time.ParseInLocation(form.layout, strings.Replace(text, "T", " ", 1), now.Location()); err == nil {
			return start, start.AddDate(form.years, form.months, form.days), nil
		}
	}
	return start, end, fmt.Errorf("%+.40q is no time; write 2026, 2026-03, 2026-03-02, '2026-03-02 14:05', today, yesterday, or 12h, 7d or 4w for so long ago", typed)
}
