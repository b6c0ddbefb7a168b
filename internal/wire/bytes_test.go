package wire

import (
	"bytes"
	"testing"
)

func TestBytesAreEncodedAsASliceIs(t *testing.T) {
	for _, size := range []int{0, 1, 23, 24, 255, 256, 65535, 65536, 1 << 20} {
		bulk := bytes.Repeat([]byte("abcdefg"), size/7+1)[:size]
		message := Encode([]Bytes{bulk, {1}})
		var got []Bytes
		err := Decode(message, &got)
		if err != nil || !bytes.Equal(message, Encode([][]byte{bulk, {1}})) || len(got) != 2 || !bytes.Equal(got[0], bulk) {
			t.Errorf("%d bytes do not come back: %v", size, err)
		}
		if size >= 65536 && Decode(message[:size], &got) == nil {
			t.Errorf("%d bytes that are cut short are taken", size)
		}
	}
}
