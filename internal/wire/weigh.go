package wire

import (
	"errors"
	"fmt"
)

const (
	// MaxItems bounds the values in one request, at every depth. One of a single byte may become a large struct.
	// It is above what the largest environment, command and lists of names have together.
	MaxItems = 1_000_000
	// itemWeight is about what one takes once decoded. No list in a request has larger elements.
	itemWeight = 64

	// MaxWeight is the most that Weigh returns for a message.
	MaxWeight = MaxMessage + MaxItems*itemWeight
)

// ErrTooMany refuses a message of more than MaxItems.
var ErrTooMany = fmt.Errorf("it holds more than %d names and values, which is the limit; ask for less at once", MaxItems)

var errMalformed = errors.New("it is cut short, or not encoded as Kerf encodes")

// The major types of CBOR that have more to them than a head, by the top three bits of their first byte.
const (
	byteString, textString, array, pairs, tag = 2, 3, 4, 5, 6
)

// Weigh returns about how many bytes a message takes once decoded, without decoding it.
func Weigh(data []byte) (int64, error) {
	items := uint64(1) // all that the heads so far announce
	for rest := data; len(rest) > 0; {
		major, count, size, err := readHead(rest)
		if err != nil {
			return 0, err
		}
		rest = rest[size:]
		if major >= byteString && major <= pairs && count > uint64(len(rest)) {
			return 0, errMalformed
		}
		switch major {
		case byteString, textString:
			rest = rest[count:]
		case array, pairs: // a field's key takes no memory
			items += count
		case tag:
			items++
		}
		if items > MaxItems {
			return 0, ErrTooMany
		}
	}
	return int64(len(data)) + int64(items)*itemWeight, nil
}

// readHead returns the type of the next value, the number in its head, and the size of that head.
func readHead(data []byte) (major byte, number uint64, size int, err error) {
	const oneByte, eightBytes = 24, 27
	major, info := data[0]>>5, data[0]&0x1f
	if info < oneByte {
		return major, uint64(info), 1, nil
	}
	size = 1 + 1<<(info-oneByte)
	if info > eightBytes || size > len(data) { // Kerf writes no value of indefinite length
		return 0, 0, 0, errMalformed
	}
	for _, digit := range data[1:size] {
		number = number<<8 | uint64(digit)
	}
	return major, number, size, nil
}

// DecodeUntrusted is Decode for what a user or a host has sent. It refuses what Weigh does.
func DecodeUntrusted(data []byte, value any) error {
	_, err := Weigh(data)
	if err != nil {
		return err
	}
	return Decode(data, value)
}
