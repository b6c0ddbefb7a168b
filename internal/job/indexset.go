package job

import (
	"slices"
	"sort"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// IndexSet is Indices for a set that shrinks one step at a time, such as the elements that have yet to start.
// Its methods never change it. It is kept in pages, so that a step copies little however scattered the set has become.
type IndexSet []indexPage

type indexPage struct {
	ranges Indices
	count  int
}

const rangesPerPage = 256

// Set returns the same indices as a set.
func (s Indices) Set() IndexSet {
	var set IndexSet
	for ranges := range slices.Chunk(s, rangesPerPage) {
		set = append(set, indexPage{ranges, ranges.Len()})
	}
	return set
}

// Indices returns the set as one list.
func (s IndexSet) Indices() Indices {
	var all Indices
	for _, page := range s {
		all = append(all, page.ranges...)
	}
	return all
}

// Len returns the number of indices.
func (s IndexSet) Len() int {
	count := 0
	for _, page := range s {
		count += page.count
	}
	return count
}

// First returns the least index of a set that is not empty.
func (s IndexSet) First() int32 { return s[0].ranges[0].First }

// pageFor returns the first page that reaches up to an index, or len(s).
func (s IndexSet) pageFor(index int32) int {
	return sort.Search(len(s), func(i int) bool { return s[i].ranges[len(s[i].ranges)-1].Last >= index })
}

// Has reports whether the set holds index.
func (s IndexSet) Has(index int32) bool {
	at := s.pageFor(index)
	return at < len(s) && s[at].ranges.Has(index)
}

// Without returns the set less one index.
func (s IndexSet) Without(index int32) IndexSet { return s.Minus(Indices{span(index, index, 1)}) }

// Minus returns the set less some indices.
func (s IndexSet) Minus(other Indices) IndexSet {
	if len(other) == 0 {
		return s
	}
	from := s.pageFor(other[0].First)
	to := min(s.pageFor(other[len(other)-1].Last)+1, len(s))
	changed := s[from:to].Indices().Minus(other)
	// A page that has just overflowed is halved, or each further step in it would add a page of one range.
	half := 0
	if len(changed) > rangesPerPage {
		half = len(changed) / 2
	}
	return slices.Concat(s[:from], changed[:half].Set(), changed[half:].Set(), s[to:])
}

func (s IndexSet) String() string { return s.Indices().String() }

// MarshalCBOR implements cbor.Marshaler.
func (s IndexSet) MarshalCBOR() ([]byte, error) { return wire.Encode(s.Indices()), nil }

// UnmarshalCBOR implements cbor.Unmarshaler.
func (s *IndexSet) UnmarshalCBOR(data []byte) error {
	var indices Indices
	if err := wire.Decode(data, &indices); err != nil {
		return err
	}
	if slices.ContainsFunc(indices, func(r Range) bool { return r.Step < 1 }) {
		return errDamaged
	}
	*s = indices.Set()
	return nil
}
