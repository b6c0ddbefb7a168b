package vnode

import (
	"cmp"
	"errors"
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
	names, _, err := expandList(list, MaxNames)
	return names, err
}

// expandList also says how much of the room it has used, for repeated names too.
func expandList(list string, room int) (names []string, used int, err error) {
	seen := map[string]bool{}
	for _, pattern := range splitOutsideBrackets(list) {
		expanded, err := expand(strings.TrimSpace(pattern), room-used)
		used += len(expanded)
		if err != nil {
			return nil, used, fmt.Errorf("host names %.80q: %w", pattern, err)
		}
		for _, name := range expanded {
			if name != "" && !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 {
		return nil, used, fmt.Errorf("host names %.80q: there is none; write them like cn[01-04,6],fat1", list)
	}
	return names, used, nil
}

// ExpandEach is ExpandNames for several lists, with one limit for all. What is no list of
// several hosts, such as the vnode gpu1[0], stays as it is.
func ExpandEach(lists []string) ([]string, error) {
	var names []string
	room := MaxNames
	for _, list := range lists {
		expanded, used, err := expandList(list, room)
		if errors.Is(err, errTooManyNames) {
			return nil, fmt.Errorf("the hosts come to more than %d names; name fewer at once", MaxNames)
		}
		if len(expanded) < 2 {
			expanded = []string{list}
		}
		names, room = append(names, expanded...), room-max(used, 1)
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

// expand reads the whole pattern before it makes a name, so one that is wrong or too large costs little.
func expand(pattern string, room int) ([]string, error) {
	if len(pattern) > 1<<20 || room < 1 {
		return nil, errTooManyNames
	}
	var parts []patternPart
	count, length := 1, 0
	for pattern != "" {
		part, rest, err := readPart(pattern)
		if err != nil {
			return nil, err
		}
		count *= part.count()
		if count > room {
			return nil, errTooManyNames
		}
		length += len(part.text) + part.spans[0].width
		if length > 253 {
			return nil, fmt.Errorf("a name may have at most 253 characters")
		}
		parts, pattern = append(parts, part), rest
	}
	return appendNames(make([]string, 0, count), nil, parts), nil
}

// patternPart is some text, and the numbers in the brackets after it.
type patternPart struct {
	text  string
	spans []span
}

// span has a width of 0 where no number follows the text.
type span struct{ first, last, width int }

func (p patternPart) count() (count int) {
	for _, s := range p.spans {
		count += s.last - s.first + 1
	}
	return min(count, MaxNames+1)
}

func readPart(pattern string) (part patternPart, rest string, err error) {
	text, rest, opened := strings.Cut(pattern, "[")
	if !plainName().MatchString(text) {
		return part, "", fmt.Errorf("%.80q may hold only letters, digits, '.', '_' and '-'", text)
	}
	if !opened {
		return patternPart{text, []span{{}}}, "", nil
	}
	spans, rest, closed := strings.Cut(rest, "]")
	if !closed {
		return part, "", fmt.Errorf("a [ lacks its ]")
	}
	part.text = text
	for typed := range strings.SplitSeq(spans, ",") {
		numbers := numberSpan().FindStringSubmatch(strings.TrimSpace(typed))
		if numbers == nil {
			return part, "", fmt.Errorf("%.80q is neither a number nor a range such as 01-04", typed)
		}
		first, _ := strconv.Atoi(numbers[1])
		last, _ := strconv.Atoi(cmp.Or(numbers[2], numbers[1]))
		if last < first {
			return part, "", fmt.Errorf("the range %s runs backwards", typed)
		}
		part.spans = append(part.spans, span{first, last, len(numbers[1])})
	}
	return part, rest, nil
}

func appendNames(names []string, prefix []byte, parts []patternPart) []string {
	if len(parts) == 0 {
		return append(names, string(prefix))
	}
	prefix = append(prefix, parts[0].text...)
	for _, s := range parts[0].spans {
		for n := s.first; n <= s.last; n++ {
			name := prefix
			if s.width > 0 {
				name = fmt.Appendf(prefix, "%0*d", s.width, n)
			}
			names = appendNames(names, name, parts[1:])
		}
	}
	return names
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
