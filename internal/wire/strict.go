package wire

import (
	"bytes"
	"compress/flate"
	"io"
	"sync"

	"github.com/fxamacker/cbor/v2"
)

// UnpackStrictly is Unpack for a record of which no part may be passed over. It refuses a key that it does not know.
func UnpackStrictly(data []byte, value any) error {
	if !IsPacked(data) {
		return strictDecoding().Unmarshal(data, value)
	}
	inflated, err := io.ReadAll(flate.NewReader(bytes.NewReader(data[1:])))
	if err != nil {
		return err
	}
	return strictDecoding().Unmarshal(inflated, value)
}

var strictDecoding = sync.OnceValue(func() cbor.DecMode {
	options := decoding.DecOptions()
	options.ExtraReturnErrors = cbor.ExtraDecErrorUnknownField
	return must(options.DecMode())
})
