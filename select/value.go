package selectspec

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Type is the type of a resource.
type Type uint8

// The types of resources.
const (
	String Type = iota
	Long
	Float
	Bytes
	Time
	Boolean
	StringArray
)

// String returns the name that qmgr uses.
func (t Type) String() string {
	return [...]string{"string", "long", "float", "size", "duration", "boolean", "string_array"}[t]
}

// Numeric reports whether values of the type can be added and ordered.
func (t Type) Numeric() bool { return t == Long || t == Float || t == Bytes || t == Time }

// FloatScale is the fixed point of a Float: its N counts thousandths.
const FloatScale = 1000

// Value is an amount or a label.
type Value struct {
	Type Type `cbor:"1,keyasint,omitempty"`
	// N is a count, thousandths, bytes or seconds, and 1 or 0 for a Boolean.
	N    int64  `cbor:"2,keyasint,omitempty"`
	Unit int64  `cbor:"3,keyasint,omitempty"` // as in Size
	Text string `cbor:"4,keyasint,omitempty"` // of a String; a StringArray has commas between its items
}

// Count returns a Long.
func Count(n int64) Value { return Value{Type: Long, N: n} }

// Label returns a String.
func Label(text string) Value { return Value{Text: text} }

// Value returns the size as a resource's value.
func (s Size) Value() Value { return Value{Type: Bytes, N: s.Bytes, Unit: s.Unit} }

// Value returns the duration as a resource's value.
func (d Duration) Value() Value { return Value{Type: Time, N: int64(d)} }

// Parse reads a value of the type. Amounts cannot be negative.
func (t Type) Parse(text string) (Value, error) {
	text = Unquote(text)
	switch t {
	case Long:
		n, err := strconv.ParseUint(text, 10, 63)
		if errors.Is(err, strconv.ErrRange) {
			return Value{}, fmt.Errorf("%s is too large", quote(text))
		} else if err != nil {
			return Value{}, fmt.Errorf("%s is not a whole number of 0 or more", quote(text))
		}
		return Count(int64(n)), nil
	case Float:
		f, err := strconv.ParseFloat(text, 64)
		if inRange := f >= 0 && f < 1e12; err != nil || !inRange {
			return Value{}, fmt.Errorf("%s is not a number from 0 to 1e12", quote(text))
		}
		return Value{Type: Float, N: int64(math.Round(f * FloatScale))}, nil
	case Bytes:
		size, err := ParseSize(text)
		return size.Value(), err
	case Time:
		duration, err := ParseDuration(text)
		return duration.Value(), err
	case Boolean:
		truth, err := ParseBool(text)
		if truth {
			return Value{Type: Boolean, N: 1}, nil
		}
		return Value{Type: Boolean}, err
	default:
		if text == "" {
			return Value{}, errors.New("the value is missing")
		}
		if strings.ContainsFunc(text, unicode.IsControl) || strings.ContainsAny(text, `"'`) {
			return Value{}, fmt.Errorf("%s holds a quote or a control character; remove it", quote(text))
		}
		return Value{Type: t, Text: text}, nil
	}
}

// ParseBool reads PBS's spellings of truth, in any letter case.
func ParseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%s is neither True nor False", quote(text))
}

// Unquote removes the blanks and one pair of quotes around text.
func Unquote(text string) string {
	text = strings.TrimSpace(text)
	if last := len(text) - 1; last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		return strings.TrimSpace(text[1:last])
	}
	return text
}

// AddTimes returns v plus count times other, in the smaller of their units. It reports false on overflow.
func (v Value) AddTimes(count int64, other Value) (Value, bool) {
	if count > 0 && other.N > (math.MaxInt64-v.N)/count {
		return v, false
	}
	if v.Unit != 0 {
		other.Unit = min(v.Unit, other.Unit)
	}
	other.N = v.N + count*other.N
	return other, true
}

func (v Value) String() string {
	switch v.Type {
	case Long:
		return strconv.FormatInt(v.N, 10)
	case Float:
		return strconv.FormatFloat(float64(v.N)/FloatScale, 'f', -1, 64)
	case Bytes:
		return Size{v.N, v.Unit}.String()
	case Time:
		return Duration(v.N).String()
	case Boolean:
		if v.N != 0 {
			return "True"
		}
		return "False"
	default:
		return v.Text
	}
}
