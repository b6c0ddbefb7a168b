package ahead

import (
	"io"
	"slices"
	"testing"
)

func TestItemsComeInOrderAndReadingEndsWithTheLoop(t *testing.T) {
	const distance = 4
	for _, wanted := range []int{1, distance, 100} {
		reading := true
		var got, want []int
		for item, err := range Of(distance, func(yield func(int, error) bool) {
			defer func() { reading = false }()
			for i := 0; yield(i, map[bool]error{true: io.EOF}[i == wanted]); {
				i++
			}
		}) {
			if err != nil {
				break
			}
			got, want = append(got, item), append(want, len(want))
		}
		if len(got) != wanted || !slices.Equal(got, want) || reading {
			t.Errorf("got %v of %d; still reading: %t", got, wanted, reading)
		}
	}
}
