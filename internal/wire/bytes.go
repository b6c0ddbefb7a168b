package wire

import (
	"bytes"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// Bytes is encoded as []byte is, and once decoded lies within the message that it came in.
// It is for bulk that passes through many envelopes, as a task's output does.
type Bytes []byte

// UnmarshalCBOR implements cbor.Unmarshaler.
func (b *Bytes) UnmarshalCBOR(data []byte) error {
	const longString, header = 0x5a, 5 // with a length of four bytes, which the decoder has checked
	if data[0] != longString {
		return Decode(data, (*[]byte)(b))
	}
	*b = data[header:len(data):len(data)]
	return nil
}

// Raw is a value that stays encoded. Once decoded it lies within its message too.
type Raw []byte

// MarshalCBOR implements cbor.Marshaler.
func (r Raw) MarshalCBOR() ([]byte, error) { return cbor.RawMessage(r).MarshalCBOR() }

// UnmarshalCBOR implements cbor.Unmarshaler.
func (r *Raw) UnmarshalCBOR(data []byte) error {
	*r = data
	return nil
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Lend is Encode for data that is needed only until use returns. It leaves no garbage.
func Lend(value any, use func(data []byte) error) error {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	must(0, encoding.MarshalToBuffer(value, buffer))
	return use(buffer.Bytes())
}
