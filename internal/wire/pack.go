package wire

import (
	"bytes"
	"compress/flate"
	"fmt"
	"io"
	"math"
)

// deflated marks a compressed value. No CBOR value starts with this byte.
const deflated = 0xff

// Pack is Encode for a message that may hold the placement of a very wide job.
// That may be too long to send as it is, and is so repetitive that compressed it fits.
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

// Unpack reads what Pack or Encode wrote. It is for what a server has stored, which may have any size.
func Unpack(data []byte, value any) error { return UnpackAtMost(data, value, math.MaxInt64) }

// UnpackAtMost is Unpack for a message. It inflates no more than limit bytes.
func UnpackAtMost(data []byte, value any, limit int64) error {
	if !IsPacked(data) {
		return Decode(data, value)
	}
	inflated := &io.LimitedReader{R: flate.NewReader(bytes.NewReader(data[1:])), N: limit}
	err := NewDecoder(inflated).Decode(value)
	if err != nil && inflated.N == 0 {
		return fmt.Errorf("a message is over the limit of %d MiB once inflated", limit>>20)
	}
	return err
}
