package job

import (
	"unsafe"

	"github.com/fxamacker/cbor/v2"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// List is many jobs, for a listing or a snapshot. Its encoding holds once what they share, which is most of a sweep.
// As in Shared, their Specs must never change.
type List []*Job

type packedList struct {
	// Rests holds what Columns, Specs and Shown leave of each job, which for most that wait is nothing.
	Rests   []*Job            `cbor:"1,keyasint,omitempty"`
	Specs   []cbor.RawMessage `cbor:"2,keyasint,omitempty"`
	SpecOf  []int32           `cbor:"3,keyasint,omitempty"`
	Shown   []*Shown          `cbor:"4,keyasint,omitempty"`
	ShownOf []int32           `cbor:"5,keyasint,omitempty"`
	Columns columns           `cbor:"6,keyasint,omitempty"`
}

// MarshalCBOR implements cbor.Marshaler.
func (l List) MarshalCBOR() ([]byte, error) { return wire.Encode(l.pack()), nil }

// EncodeTo is encoder.Encode with one copy fewer.
func (l List) EncodeTo(encoder *cbor.Encoder) error { return encoder.Encode(l.pack()) }

func (l List) pack() packedList {
	packed := packedList{Rests: make([]*Job, len(l)), SpecOf: make([]int32, len(l)), ShownOf: make([]int32, len(l)), Columns: newColumns(len(l))}
	var specs []*Spec
	specAt, shownAt := map[*Spec]int32{}, map[*Shown]int32{}
	rest, previous := &Job{}, &Job{}
	for i, j := range l {
		if i > 0 && j.Spec == previous.Spec && j.Shown == previous.Shown {
			packed.SpecOf[i], packed.ShownOf[i] = packed.SpecOf[i-1], packed.ShownOf[i-1]
		} else {
			packed.SpecOf[i], packed.ShownOf[i] = position(j.Spec, specAt, &specs), position(j.Shown, shownAt, &packed.Shown)
		}
		*rest = *j
		rest.Spec, rest.Shown = nil, nil
		packed.Columns.take(rest, previous)
		if previous = j; !isBlank(rest) {
			packed.Rests[i], rest = rest, &Job{}
		}
	}
	for _, spec := range specs {
		packed.Specs = append(packed.Specs, encodeSpec(spec))
	}
	return packed
}

// isBlank reads the job as bytes, which is many times quicker than reflection. A false "no" costs only room.
func isBlank(j *Job) bool {
	type image [unsafe.Sizeof(Job{})]byte
	return *(*image)(unsafe.Pointer(j)) == image{}
}

func position[T any](item *T, seen map[*T]int32, table *[]*T) int32 {
	at, known := seen[item]
	if !known {
		at = int32(len(*table))
		seen[item], *table = at, append(*table, item)
	}
	return at
}

// UnmarshalCBOR implements cbor.Unmarshaler.
func (l *List) UnmarshalCBOR(data []byte) error {
	var packed packedList
	if err := wire.Decode(data, &packed); err != nil {
		return err
	}
	specs := make([]*Spec, len(packed.Specs))
	for i, encoded := range packed.Specs {
		if specs[i] = decodeSpec(encoded); specs[i] == nil {
			return errDamaged
		}
	}
	*l = packed.Rests
	if len(packed.SpecOf) != len(*l) || len(packed.ShownOf) != len(*l) {
		return errDamaged
	}
	previous := &Job{}
	for i, j := range *l {
		spec, shown := packed.SpecOf[i], packed.ShownOf[i]
		if j == nil {
			j = &Job{}
		}
		if uint(spec) >= uint(len(specs)) || uint(shown) >= uint(len(packed.Shown)) || !packed.Columns.give(j, previous) {
			return errDamaged
		}
		j.Spec, j.Shown, (*l)[i], previous = specs[spec], packed.Shown[shown], j, j
	}
	return nil
}
