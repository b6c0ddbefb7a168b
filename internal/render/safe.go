// Package render prints attributes and tables as PBS does, and keeps users' text from acting on a terminal.
package render

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe returns text on one line, with control characters and bytes that are not UTF-8 written as escapes such as \n and \x1b.
func Safe(text string) string {
	if plain(text) {
		return text
	}
	return string(AppendSafe(nil, text))
}

// AppendSafe appends Safe(text).
func AppendSafe(buf []byte, text string) []byte {
	if plain(text) {
		return append(buf, text...)
	}
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || acts(r) {
			quoted := strconv.QuoteToASCII(text[:size])
			buf = append(buf, quoted[1:len(quoted)-1]...)
		} else {
			buf = append(buf, text[:size]...)
		}
		text = text[size:]
	}
	return buf
}

// acts reports whether a character moves the cursor, breaks the line or reorders what follows.
func acts(r rune) bool {
	return unicode.IsControl(r) || r >= 0x2028 && r <= 0x202e || r >= 0x2066 && r <= 0x2069
}

func plain(text string) bool {
	for i := range len(text) {
		if text[i]-' ' > '~'-' ' {
			return false
		}
	}
	return true
}

// ShellWord quotes text so that a shell reads it as one word, and runs none of it.
func ShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
