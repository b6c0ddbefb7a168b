package cmdline

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseTime reads PBS's [[[[CC]YY]MM]DD]hhmm[.SS] in now's time zone.
// Where the day, month or year is left out, it means the next such time, counting the present minute.
func ParseTime(text string, now time.Time) (time.Time, error) {
	for n := range 9 { // 29 February can be eight years away
		t, exact, err := completeTime(text, now, n)
		if err == nil && (exact || !t.Before(now.Truncate(time.Minute))) {
			return t, nil
		}
	}
	return time.Time{}, badTime(text, now)
}

// ParseTimeAround is ParseTime for a time that may be past: what is left out is today's.
func ParseTimeAround(text string, now time.Time) (time.Time, error) {
	t, _, err := completeTime(text, now, 0)
	if err != nil {
		return t, badTime(text, now)
	}
	return t, nil
}

func badTime(text string, now time.Time) error {
	return fmt.Errorf("%+.40q is not a date and time; write [[[[CC]YY]MM]DD]hhmm[.SS], such as %s", text, now.Format("200601021504"))
}

// completeTime fills what text leaves out from the n-th day, month or year after now.
func completeTime(text string, now time.Time, n int) (t time.Time, exact bool, err error) {
	digits, seconds, found := strings.Cut(strings.TrimSpace(text), ".")
	if !found {
		seconds = "00"
	}
	year, month, day := now.Date()
	switch len(digits) {
	case len("hhmm"):
		day += n
	case len("DDhhmm"):
		month, day = month+time.Month(n), 1
	case len("MMDDhhmm"):
		year += n
	case len("YYMMDDhhmm"), len("CCYYMMDDhhmm"):
		exact = true
	default:
		return t, false, strconv.ErrSyntax
	}
	const layout = "200601021504"
	known := time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Format(layout)[:len(layout)-len(digits)]
	t, err = time.ParseInLocation(layout+" 05", known+digits+" "+seconds, now.Location())
	return t, exact, err
}
