package wire

import "bytes"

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

// EncodeBulk is Encode for a value that is little more than size bytes of bulk, which it copies once and not twice.
func EncodeBulk(value any, size int) []byte {
	buffer := bytes.NewBuffer(make([]byte, 0, size+64))
	must(0, encoding.MarshalToBuffer(value, buffer))
	return buffer.Bytes()
}
