package selectspec

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
)

// Size is an amount of memory or disk. It keeps the unit it was written in, because PBS shows that unit.
type Size struct {
	Bytes int64 `cbor:"1,keyasint,omitempty"`
	Unit  int64 `cbor:"2,keyasint,omitempty"` // in bytes; 0 means 1
}

const (
	prefixes = "kmgtp"
	wordSize = 8
)

// ParseSize reads a number and an optional unit: k, m, g, t or p (powers of 1024), then b or w (8 bytes).
// It also takes "1.5gb", "1 GB" and "1GiB".
func ParseSize(text string) (Size, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	suffix := strings.TrimLeft(lower, "0123456789.")
	number := lower[:len(lower)-len(suffix)]
	unit, ok := parseUnit(strings.TrimSpace(suffix))
	amount, isNumber := new(big.Rat), false
	if len(number) < 40 {
		_, isNumber = amount.SetString(number)
	}
	if !ok || !isNumber {
		return Size{}, fmt.Errorf("%s is not a size; write a number and kb, mb, gb, tb or pb, as in 16gb", quote(text))
	}
	amount.Mul(amount, big.NewRat(unit, 1))
	bytes := new(big.Int).Quo(amount.Num(), amount.Denom())
	if !bytes.IsInt64() {
		return Size{}, fmt.Errorf("%s is too large; the most is 8191pb", quote(text))
	}
	size := Size{bytes.Int64(), unit}
	if size.Bytes%unit != 0 {
		size = SizeOf(size.Bytes)
	}
	return size, nil
}

func parseUnit(suffix string) (int64, bool) {
	unit := int64(1)
	if suffix != "" {
		if power := strings.IndexByte(prefixes, suffix[0]); power >= 0 {
			unit, suffix = 1<<(10*(power+1)), strings.TrimPrefix(suffix[1:], "i")
		}
	}
	if suffix == "w" {
		return unit * wordSize, true
	}
	return unit, suffix == "" || suffix == "b"
}

// SizeOf returns bytes in the largest unit that holds them exactly.
func SizeOf(bytes int64) Size {
	unit := int64(1)
	for range prefixes {
		if bytes == 0 || bytes%(unit<<10) != 0 {
			break
		}
		unit <<= 10
	}
	return Size{bytes, unit}
}

// Kilobytes returns bytes in kb, rounded up, as PBS shows measured and assigned memory.
func Kilobytes(bytes int64) Size {
	return Size{(min(bytes, math.MaxInt64-1023) + 1023) &^ 1023, 1 << 10}
}

func (s Size) String() string {
	unit := max(s.Unit, 1)
	count, prefix := s.Bytes/unit, ""
	for i := 0; unit >= 1<<10 && i < len(prefixes); i++ {
		unit, prefix = unit>>10, prefixes[i:i+1]
	}
	if unit == wordSize {
		return strconv.FormatInt(count, 10) + prefix + "w"
	}
	return strconv.FormatInt(count, 10) + prefix + "b"
}
