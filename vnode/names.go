package vnode

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// MaxNames is the most names that one list may stand for.
const MaxNames = 100_000

var (
	plainName  = lazily(`^[A-Za-z0-9._-]*$`)
	numberSpan = lazily(`^([0-9]{1,9})\s*(?:-\s*([0-9]{1,9}))?$`)
	lastNumber = lazily(`^(.*?)([0-9]{1,9})([^0-9]*)$`)

	errTooManyNames = fmt.Errorf("that is more than %d names", MaxNames)
)

// lazily spares every command that links this package the time to compile a pattern.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// ExpandNames turns a list such as "cn[01-04,6],fat1" into names, in order and each once.
// A range is as wide as its first number.
func ExpandNames(list string) ([]string, error) {
	var names []string
	seen := map[string]bool{}
	room := MaxNames
	for _, pattern := range splitOutsideBrackets(list) {
		expanded, err := expand(strings.TrimSpace(pattern), room)
		if err != nil {
			return nil, fmt.Errorf("host names %.80q: %w", pattern, err)
		}
		room -= len(expanded)
		for _, name := range expanded {
			if name != "" && !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("host names %.80q: there is none; write them like cn[01-04,6],fat1", list)
	}
	return names, nil
}

func splitOutsideBrackets(list string) []string {
	inside := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inside = r == '[' || inside && r != ']'
		return r == ',' && !inside
	})
}

func expand(pattern string, room int) ([]string, error) {
	if len(pattern) > 1<<20 || room < 1 {
		return nil, errTooManyNames
	}
	names := []string{""}
	for pattern != "" {
		text, rest, opened := strings.Cut(pattern, "[")
		if !plainName().MatchString(text) {
			return nil, fmt.Errorf("%.80q may hold only letters, digits, '.', '_' and '-'", text)
		}
		endings := []string{""}
		pattern = ""
		if opened {
			spans, after, closed := strings.Cut(rest, "]")
			if !closed {
				return nil, fmt.Errorf("a [ lacks its ]")
			}
			var err error
			if endings, err = expandSpans(spans, room/len(names)); err != nil {
				return nil, err
			}
			pattern = after
		}
		if len(names[0])+len(text) > 253 {
			return nil, fmt.Errorf("a name may have at most 253 characters")
		}
		longer := make([]string, 0, len(names)*len(endings))
		for _, name := range names {
			for _, ending := range endings {
				longer = append(longer, name+text+ending)
			}
		}
		names = longer
	}
	return names, nil
}

func expandSpans(spans string, room int) ([]string, error) {
	var numbers []string
	for span := range strings.SplitSeq(spans, ",") {
		parts := numberSpan().FindStringSubmatch(strings.TrimSpace(span))
		if parts == nil {
			return nil, fmt.Errorf("%.80q is neither a number nor a range such as 01-04", span)
		}
		first, _ := strconv.Atoi(parts[1])
		last, _ := strconv.Atoi(cmp.Or(parts[2], parts[1]))
		if last < first {
			return nil, fmt.Errorf("the range %s runs backwards", span)
		}
		if len(numbers)+last-first >= room {
			return nil, errTooManyNames
		}
		for n := first; n <= last; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(parts[1]), n))
		}
	}
	return numbers, nil
}

// CompressNames returns a short list that ExpandNames turns into the same set of names.
func CompressNames(names []string) string {
	type family struct{ prefix, suffix string }
	var order []family
	numbers := map[family][]string{}
	for _, name := range names {
		key, number := family{prefix: name, suffix: "\x00"}, ""
		if parts := lastNumber().FindStringSubmatch(name); parts != nil {
			key, number = family{parts[1], parts[3]}, parts[2]
		}
		if numbers[key] == nil {
			order = append(order, key)
		}
		numbers[key] = append(numbers[key], number)
	}
	patterns := make([]string, len(order))
	for i, key := range order {
		patterns[i] = key.prefix + compressNumbers(numbers[key]) + strings.TrimPrefix(key.suffix, "\x00")
	}
	return strings.Join(patterns, ",")
}

func compressNumbers(numbers []string) string {
	slices.SortFunc(numbers, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	numbers = slices.Compact(numbers)
	if len(numbers) == 1 {
		return numbers[0]
	}
	var spans []string
	for len(numbers) > 0 {
		span, length := numbers[0], 1
		first, _ := strconv.Atoi(span)
		for length < len(numbers) && numbers[length] == fmt.Sprintf("%0*d", len(span), first+length) {
			length++
		}
		if length > 1 {
			span += "-" + numbers[length-1]
		}
		spans, numbers = append(spans, span), numbers[length:]
	}
	return "[" + strings.Join(spans, ",") + "]"
}
