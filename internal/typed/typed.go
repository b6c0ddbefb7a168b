// Package typed reads text as people type, paste and save it.
package typed

import (
	"bytes"
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Decode returns a file's text as UTF-8 without a byte-order mark.
func Decode(data []byte) []byte {
	littleEndian, bigEndian := bytes.HasPrefix(data, []byte{0xff, 0xfe}), bytes.HasPrefix(data, []byte{0xfe, 0xff})
	if !littleEndian && !bigEndian {
		return bytes.TrimPrefix(data, []byte("\ufeff"))
	}
	units := make([]uint16, 0, len(data)/2)
	for i := 2; i+1 < len(data); i += 2 {
		high, low := data[i], data[i+1]
		if littleEndian {
			high, low = low, high
		}
		units = append(units, uint16(high)<<8|uint16(low))
	}
	return []byte(string(utf16.Decode(units)))
}

// Clean decodes a file and gives it Unix line ends. A file with a NUL carries
// binary data, such as the archive of an installer, and its line ends are left alone.
func Clean(data []byte) []byte {
	data = Decode(data)
	if bytes.IndexByte(data, '\r') < 0 || bytes.IndexByte(data, 0) >= 0 {
		return data
	}
	if bytes.IndexByte(bytes.TrimSuffix(data, []byte("\n")), '\n') < 0 && bytes.Count(data, []byte("\r")) > 1 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
}

// Lines yields each line and its number. A final backslash joins the next line to it, except in a comment.
func Lines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		number, first := 0, 1
		for line := range strings.Lines(text) {
			number++
			line = strings.TrimRight(line, " \t\n")
			if start, continued := strings.CutSuffix(line, `\`); continued && !strings.HasPrefix(strings.TrimSpace(line), "#") {
				joined.WriteString(start)
				continue
			}
			if !yield(first, joined.String()+line) {
				return
			}
			joined.Reset()
			first = number + 1
		}
		if joined.Len() > 0 {
			yield(first, joined.String())
		}
	}
}

// Check names the first character that a web page or word processor has put in place of a plain one.
func Check(text string) error {
	for _, r := range text {
		if err := checkRune(r); err != nil {
			return err
		}
	}
	return nil
}

// CheckUnquoted is Check for the text outside plain quotes.
func CheckUnquoted(text string) error {
	var quote rune
	for _, r := range text {
		switch {
		case r == quote:
			quote = 0
		case quote != 0:
		case r == '"' || r == '\'':
			quote = r
		default:
			if err := checkRune(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkRune(r rune) error {
	switch {
	case r <= unicode.MaxASCII:
		return nil
	case r >= '‐' && r <= '―' || r == '−':
		return fmt.Errorf("%c (%U) is a typographic dash; type a plain -", r, r)
	case r >= '‘' && r <= '‟':
		return fmt.Errorf("%c (%U) is a typographic quote; type a plain \" or '", r, r)
	case unicode.IsSpace(r):
		return fmt.Errorf("%U is a no-break or other special space; type a plain one", r)
	case r == '\ufeff' || r == '\u200b' || r == '\u00ad' || r == '\u2060':
		return fmt.Errorf("%U is an invisible character; delete it", r)
	}
	return nil
}
