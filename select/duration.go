package selectspec

import (
	"fmt"
	"strconv"
	"strings"
)

// Duration is a number of seconds.
type Duration int64

// MaxDuration is a hundred years, which keeps sums of times far from overflow.
const MaxDuration Duration = 100 * 366 * 24 * 3600

// ParseDuration reads [[H:]M:]S[.fraction], whose fields may exceed 59.
// It also takes days in front ("1:00:00:00", "1-00:00:00") and units ("1h30m", "2d").
func ParseDuration(text string) (Duration, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	parse := parseClock
	if strings.ContainsAny(lower, "dhms") {
		parse = parseUnits
	}
	seconds, ok := parse(lower)
	if !ok {
		return 0, fmt.Errorf("%s is not a duration; write HH:MM:SS or seconds, as in 01:30:00", quote(text))
	}
	if seconds > MaxDuration {
		return 0, fmt.Errorf("%s is too long; the most is 100 years", quote(text))
	}
	return seconds, nil
}

func parseClock(text string) (Duration, bool) {
	if strings.Count(text, ":") == 2 {
		text = strings.Replace(text, "-", ":", 1)
	}
	text, fraction, _ := strings.Cut(text, ".")
	fields := strings.Split(text, ":")
	scales := []Duration{24 * 3600, 3600, 60, 1}
	if len(fields) > len(scales) || strings.Trim(fraction, "0123456789") != "" {
		return 0, false
	}
	var total Duration
	if fraction >= "5" {
		total = 1
	}
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 40)
		if err != nil {
			return 0, false
		}
		total += Duration(n) * scales[len(scales)-len(fields)+i]
	}
	return total, true
}

func parseUnits(text string) (Duration, bool) {
	var total Duration
	for _, unit := range []struct {
		letter string
		scale  Duration
	}{{"d", 24 * 3600}, {"h", 3600}, {"m", 60}, {"s", 1}} {
		number, rest, found := strings.Cut(text, unit.letter)
		if !found {
			continue
		}
		n, err := strconv.ParseUint(strings.TrimSpace(number), 10, 40)
		if err != nil {
			return 0, false
		}
		total, text = total+Duration(n)*unit.scale, rest
	}
	return total, text == ""
}

// String returns HH:MM:SS.
func (d Duration) String() string {
	return fmt.Sprintf("%02d:%02d:%02d", int64(d/3600), int64(d/60%60), int64(d%60))
}
