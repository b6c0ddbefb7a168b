package job

import (
	"errors"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// List is many jobs. Its encoding holds once what they share, which is most of a sweep.
type List []*Job

type packedList struct {
	Jobs    []Job    `cbor:"1,keyasint,omitempty"`
	Specs   []*Spec  `cbor:"2,keyasint,omitempty"`
	SpecOf  []int32  `cbor:"3,keyasint,omitempty"`
	Shown   []*Shown `cbor:"4,keyasint,omitempty"`
	ShownOf []int32  `cbor:"5,keyasint,omitempty"`
}

// MarshalCBOR implements cbor.Marshaler.
func (l List) MarshalCBOR() ([]byte, error) {
	packed := packedList{Jobs: make([]Job, len(l)), SpecOf: make([]int32, len(l)), ShownOf: make([]int32, len(l))}
	specs, shown := map[*Spec]int32{}, map[*Shown]int32{}
	for i, j := range l {
		packed.SpecOf[i] = position(j.Spec, specs, &packed.Specs)
		packed.ShownOf[i] = position(j.Shown, shown, &packed.Shown)
		packed.Jobs[i] = *j
		packed.Jobs[i].Spec, packed.Jobs[i].Shown = nil, nil
	}
	return wire.Encode(packed), nil
}

func position[T any](item *T, seen map[*T]int32, table *[]*T) int32 {
	at, known := seen[item]
	if !known {
		at = int32(len(*table))
		seen[item], *table = at, append(*table, item)
	}
	return at
}

// UnmarshalCBOR implements cbor.Unmarshaler. The jobs share one allocation, so copy those that are kept long.
func (l *List) UnmarshalCBOR(data []byte) error {
	var packed packedList
	if err := wire.Decode(data, &packed); err != nil {
		return err
	}
	damaged := errors.New("a list of jobs is damaged")
	if len(packed.SpecOf) != len(packed.Jobs) || len(packed.ShownOf) != len(packed.Jobs) {
		return damaged
	}
	*l = make(List, len(packed.Jobs))
	for i := range packed.Jobs {
		spec, shown := packed.SpecOf[i], packed.ShownOf[i]
		if uint(spec) >= uint(len(packed.Specs)) || uint(shown) >= uint(len(packed.Shown)) {
			return damaged
		}
		j := &packed.Jobs[i]
		j.Spec, j.Shown, (*l)[i] = packed.Specs[spec], packed.Shown[shown], j
	}
	return nil
}
