package job

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// MaxElements is the most elements that an array may have.
const MaxElements = 1_000_000

// Range is First, First+Step, ... up to and including Last.
type Range struct {
	_                 struct{} `cbor:",toarray"`
	First, Last, Step int32
}

func span(first, last, step int32) Range {
	return Range{First: first, Last: last - (last-first)%step, Step: step}
}

// Indices is a set of array indices: ascending ranges that do not overlap. Its methods never change it.
type Indices []Range

// ParseIndices reads a list such as "1-10:2,15,20-30".
func ParseIndices(text string) (Indices, error) {
	var indices Indices
	for part := range strings.SplitSeq(text, ",") {
		r, ok := parseRange(strings.TrimSpace(part))
		if !ok {
			return nil, fmt.Errorf("%+.40q is not a range of indices; write FIRST-LAST[:STEP], ascending, from 0 to 2147483647", part)
		}
		indices = append(indices, r)
	}
	slices.SortFunc(indices, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	for i := 1; i < len(indices); i++ {
		if indices[i].First <= indices[i-1].Last {
			return nil, errors.New("two ranges of indices overlap; name each index once")
		}
	}
	return indices, nil
}

func parseRange(text string) (Range, bool) {
	bounds, stepText, stepped := strings.Cut(text, ":")
	firstText, lastText, ranged := strings.Cut(bounds, "-")
	if !ranged {
		lastText = firstText
	}
	if !stepped {
		stepText = "1"
	}
	var numbers [3]int32
	for i, field := range []string{firstText, lastText, stepText} {
		n, err := strconv.ParseUint(strings.TrimSpace(field), 10, 31)
		if err != nil {
			return Range{}, false
		}
		numbers[i] = int32(n)
	}
	if numbers[0] > numbers[1] || numbers[2] == 0 {
		return Range{}, false
	}
	return span(numbers[0], numbers[1], numbers[2]), true
}

// Len returns the number of indices.
func (s Indices) Len() int {
	n := 0
	for _, r := range s {
		n += int((r.Last-r.First)/r.Step) + 1
	}
	return n
}

func (s Indices) find(index int32) (int, bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].Last >= index })
	return i, i < len(s) && index >= s[i].First && (index-s[i].First)%s[i].Step == 0
}

// Has reports whether the set holds index.
func (s Indices) Has(index int32) bool {
	_, has := s.find(index)
	return has
}

// From yields the indices that are at least start, ascending.
func (s Indices) From(start int32) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		first, _ := s.find(start)
		for _, r := range s[first:] {
			step := int64(r.Step)
			skipped := (max(int64(start)-int64(r.First), 0) + step - 1) / step
			for index := int64(r.First) + skipped*step; index <= int64(r.Last); index += step {
				if !yield(int32(index)) {
					return
				}
			}
		}
	}
}

// Minus returns the indices of s that are not in other.
func (s Indices) Minus(other Indices) Indices {
	var rest Indices
	for _, r := range s {
		next := int64(r.First) // the first that is yet to be kept or dropped
		for index := range other.within(r) {
			if next < int64(index) {
				rest = extend(rest, span(int32(next), index-r.Step, r.Step))
			}
			next = int64(index) + int64(r.Step)
		}
		if next <= int64(r.Last) {
			rest = extend(rest, span(int32(next), r.Last, r.Step))
		}
	}
	return rest
}

// within yields the indices of s that r has too. Of two ranges it walks the sparser.
func (s Indices) within(r Range) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		first, _ := s.find(r.First)
		for _, own := range s[first:] {
			if own.First > r.Last {
				return
			}
			sparse, dense := own, r
			if sparse.Step < dense.Step {
				sparse, dense = dense, sparse
			}
			for index := range (Indices{sparse}).From(dense.First) {
				if index > dense.Last {
					break
				}
				if (index-dense.First)%dense.Step == 0 && !yield(index) {
					return
				}
			}
		}
	}
}

// extend adds a later range in place. Single indices that are evenly spaced share one, whatever their step.
func extend(s Indices, r Range) Indices {
	if len(s) == 0 || r.First != r.Last {
		return append(s, r)
	}
	last := &s[len(s)-1]
	if last.First != last.Last && r.First-last.Last != last.Step {
		return append(s, r)
	}
	last.Step, last.Last = r.First-last.Last, r.First
	return s
}

// String returns what ParseIndices reads, or "-" for the empty set.
func (s Indices) String() string {
	if len(s) == 0 {
		return "-"
	}
	parts := make([]string, len(s))
	for i, r := range s {
		switch {
		case r.First == r.Last:
			parts[i] = strconv.Itoa(int(r.First))
		case r.Step == 1:
			parts[i] = fmt.Sprintf("%d-%d", r.First, r.Last)
		default:
			parts[i] = fmt.Sprintf("%d-%d:%d", r.First, r.Last, r.Step)
		}
	}
	return strings.Join(parts, ",")
}
