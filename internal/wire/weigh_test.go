package wire

import (
	"errors"
	"strings"
	"testing"
)

func TestWeighCountsValuesAtEveryDepth(t *testing.T) {
	nested := make([][]string, 1000)
	for i := range nested {
		nested[i] = make([]string, 1000)
	}
	for name, c := range map[string]struct {
		value any
		want  error
	}{
		"at the limit":   {make([]bool, MaxItems-1), nil},
		"past the limit": {make([]bool, MaxItems), ErrTooMany},
		"nested":         {nested, ErrTooMany},
		"a long string":  {[]byte(strings.Repeat("\x9f", MaxMessage-5)), nil},
	} {
		weight, err := Weigh(Encode(c.value))
		if !errors.Is(err, c.want) || weight > MaxWeight {
			t.Errorf("%s: got %d and %v, want %v", name, weight, err, c.want)
		}
	}
}

// FuzzWeigh checks that whatever passes decodes to no more values than it was weighed for.
func FuzzWeigh(f *testing.F) {
	f.Add(Encode(map[int]any{1: []any{"a", 1.5, -7, nil}, 2: []byte{1}}))
	f.Add([]byte{0x9f, 0, 0, 0xff})
	f.Add([]byte{0x9b, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff})
	f.Add([]byte{0x5a, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		weight, err := Weigh(data)
		var list []Raw
		if err == nil && Decode(data, &list) == nil && int64(len(list))*itemWeight > weight {
			t.Errorf("%d values weigh %d", len(list), weight)
		}
	})
}

func TestAMessageIsInflatedOnlyToItsLimit(t *testing.T) {
	const size = MaxMessage / 2
	packed := Pack(make([]byte, size))
	var value []byte
	if err := UnpackAtMost(packed, &value, size+5); !IsPacked(packed) || err != nil || len(value) != size {
		t.Errorf("at the limit: got %d bytes and %v", len(value), err)
	}
	if err := UnpackAtMost(packed, &value, size); err == nil || !strings.Contains(err.Error(), "limit of 12 MiB") {
		t.Errorf("past the limit: got %v", err)
	}
}
