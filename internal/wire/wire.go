// Package wire is the one encoding of everything that Kerf sends or stores.
//
// Structs carry integer keys (`cbor:"1,keyasint,omitempty"`). A key is never
// reused or given another type, so that old and new programs read each other.
package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"

	"github.com/fxamacker/cbor/v2"
)

// MaxMessage bounds a frame, a NATS message and a journal record. It leaves
// room for the largest script and environment together.
const MaxMessage = 24 << 20

var (
	// A pointer to a struct of zeros says something, so it is not left out.
	encoding = must(cbor.EncOptions{OmitEmpty: cbor.OmitEmptyGoValue}.UserBufferEncMode())
	// Paths and variables are bytes, and need not be UTF-8.
	decoding = must(cbor.DecOptions{
		MaxArrayElements: math.MaxInt32,
		MaxMapPairs:      math.MaxInt32,
		UTF8:             cbor.UTF8DecodeInvalid,
	}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Encode panics on a type that CBOR cannot hold, which is a programming error.
func Encode(value any) []byte { return must(encoding.Marshal(value)) }

// Decode fills value, and ignores keys that it does not know.
func Decode(data []byte, value any) error { return decoding.Unmarshal(data, value) }

// WriteFrame writes data after its length.
func WriteFrame(w io.Writer, data []byte) error {
	header := binary.BigEndian.AppendUint32(nil, uint32(len(data)))
	if len(data) < 64<<10 {
		_, err := w.Write(append(header, data...))
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	_, err := w.Write(data)
	return err
}

// ReadFrame reads what WriteFrame wrote. It returns io.EOF only between frames.
func ReadFrame(r io.Reader) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > MaxMessage {
		return nil, fmt.Errorf("a message of %d bytes is over the limit of %d MiB", size, MaxMessage>>20)
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return nil, fmt.Errorf("message cut short: %w", io.ErrUnexpectedEOF)
	}
	return data, nil
}

// NewEncoder writes values one after another, for files of any size.
func NewEncoder(w io.Writer) *cbor.Encoder { return encoding.NewEncoder(w) }

// NewDecoder reads what NewEncoder wrote.
func NewDecoder(r io.Reader) *cbor.Decoder { return decoding.NewDecoder(r) }
