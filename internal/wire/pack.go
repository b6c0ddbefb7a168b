package wire

import (
	"bytes"
	"compress/flate"
)

// deflated marks a compressed value. No CBOR value starts with this byte.
const deflated = 0xff

// Pack is Encode for a message that may hold the placement of a million chunks.
// That is too long to send as it is, and so repetitive that compressed it fits.
func Pack(value any) []byte { return PackCopies(value, 1) }

// PackCopies is Pack for a message that is sent many times, as a job's whole placement is to each of its hosts.
func PackCopies(value any, copies int) []byte {
	data := Encode(value)
	if len(data)*copies < MaxMessage/4 {
		return data
	}
	packed := bytes.NewBuffer([]byte{deflated})
	effort := flate.BestSpeed
	if copies > 1 {
		effort = flate.DefaultCompression
	}
	compressor := must(flate.NewWriter(packed, effort))
	must(compressor.Write(data))
	must(0, compressor.Close())
	return packed.Bytes()
}

// IsPacked reports whether Unpack would inflate data.
func IsPacked(data []byte) bool { return len(data) > 0 && data[0] == deflated }

// Unpack reads what Pack or Encode wrote. Only the server's own output may be given to it.
func Unpack(data []byte, value any) error {
	if !IsPacked(data) {
		return Decode(data, value)
	}
	return NewDecoder(flate.NewReader(bytes.NewReader(data[1:]))).Decode(value)
}
