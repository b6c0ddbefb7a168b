package job

import (
	"errors"

	"github.com/fxamacker/cbor/v2"

	"github.com/kerf-hpc/kerf/internal/memo"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// Shared is a job whose Spec will never change, on either side of an encoding. It is encoded as a Job is, but sooner.
type Shared Job

// A Spec is most of the cost of encoding or decoding a job, and the same ones come back again and again.
const mostSpecBytes = 2 << 20

var (
	encodedSpecs = memo.Table[*Spec, []byte]{Limit: mostSpecBytes}
	decodedSpecs = memo.Table[string, *Spec]{Limit: mostSpecBytes}

	errDamaged = errors.New("the record of a job is damaged")
)

// Quick is encoded as its job is. Its Spec, which is encoded already, hides the job's own.
type Quick struct {
	*Job
	Spec cbor.RawMessage `cbor:"3,keyasint"`
}

// Quick returns the form that is soonest encoded, of a job whose Spec will never change.
func (j *Job) Quick() Quick { return Quick{j, encodeSpec(j.Spec)} }

// MarshalCBOR implements cbor.Marshaler.
func (j *Shared) MarshalCBOR() ([]byte, error) {
	return wire.Encode((*Job)(j).Quick()), nil
}

// UnmarshalCBOR implements cbor.Unmarshaler.
func (j *Shared) UnmarshalCBOR(data []byte) error {
	raw := Quick{Job: (*Job)(j)}
	if err := wire.Decode(data, &raw); err != nil {
		return err
	}
	if j.Spec = decodeSpec(raw.Spec); j.Spec == nil {
		return errDamaged
	}
	return nil
}

func encodeSpec(spec *Spec) []byte {
	return encodedSpecs.Get(spec, func() ([]byte, int) {
		data := wire.Encode(spec)
		return data, len(data)
	})
}

// decodeSpec returns nil for one that is damaged.
func decodeSpec(data []byte) *Spec {
	return decodedSpecs.Get(string(data), func() (spec *Spec, size int) {
		if wire.Decode(data, &spec) != nil {
			spec = nil
		}
		return spec, len(data)
	})
}
