package directive

import (
	"errors"
	"iter"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/typed"
)

// command is the text of one statement, without comments, and with its continued lines joined.
type command struct {
	line int
	text string
	err  error
}

// commands splits text at line ends and semicolons that are outside quotes.
func commands(text string) iter.Seq[command] {
	return func(yield func(command) bool) {
		for number, line := range typed.Lines(text) {
			for line != "" {
				end, err := commandEnd(line)
				if next := strings.TrimSpace(line[:end]); next != "" && !yield(command{number, next, err}) {
					return
				}
				if end == len(line) || line[end] == '#' {
					break
				}
				line = line[end+1:]
			}
		}
	}
}

func commandEnd(line string) (int, error) {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == ';', c == '#' && (i == 0 || strings.IndexByte(" \t\"'", line[i-1]) >= 0):
			return i, nil
		case isQuote(c) && (i == 0 || strings.IndexByte(" \t=,", line[i-1]) >= 0):
			length := quotedLength(line[i:])
			if length == 0 {
				return len(line), errors.New("a quote is not closed")
			}
			i += length - 1
		}
	}
	return len(line), nil
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

// quotedLength returns the length of the quoted text at the start of text, or 0 if it does not end.
// A doubled quote stands for itself.
func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		if text[i] != text[0] {
			continue
		}
		if i++; i == len(text) || text[i] != text[0] {
			return i
		}
	}
	return 0
}

// Quote returns a value as it must be written for Parse to read it back.
func Quote(value string) string {
	if value != "" && !strings.ContainsAny(value, " \t,;#\"'\\") && typed.Check(value) == nil {
		return value
	}
	quote := `"`
	if strings.Contains(value, `"`) && !strings.Contains(value, "'") {
		quote = "'"
	}
	return quote + strings.ReplaceAll(value, quote, quote+quote) + quote
}

// scanner is the unread part of a command.
type scanner struct{ rest string }

func (s *scanner) more() bool {
	s.rest = strings.TrimLeft(s.rest, " \t")
	return s.rest != ""
}

// take reads prefix, if it comes next.
func (s *scanner) take(prefix string) (found bool) {
	s.more()
	s.rest, found = strings.CutPrefix(s.rest, prefix)
	return found
}

// word reads a quoted text, or else up to one of the stops that is outside brackets.
func (s *scanner) word(stops string) string {
	if !s.more() {
		return ""
	}
	if length := quotedLength(s.rest); isQuote(s.rest[0]) && length > 0 {
		quote, text := s.rest[:1], s.rest[1:length-1]
		s.rest = s.rest[length:]
		return strings.ReplaceAll(text, quote+quote, quote)
	}
	end, bracketed := 0, false
	for ; end < len(s.rest) && (bracketed || strings.IndexByte(stops, s.rest[end]) < 0); end++ {
		bracketed = s.rest[end] == '[' || bracketed && s.rest[end] != ']'
	}
	word := strings.TrimRight(s.rest[:end], " \t")
	s.rest = s.rest[end:]
	return word
}

// setting reads "name[.key] =", "+=" or "-=", if it comes next.
func (s *scanner) setting() (attr.Setting, bool) {
	ahead := *s
	if ahead.more() && isQuote(ahead.rest[0]) {
		return attr.Setting{}, false
	}
	name := ahead.word(" \t,=")
	if strings.HasSuffix(name, "+") || strings.HasSuffix(name, "-") {
		name, ahead.rest = name[:len(name)-1], name[len(name)-1:]+ahead.rest
	}
	for op, sign := range [...]string{attr.Set: "=", attr.Add: "+=", attr.Remove: "-="} {
		if name != "" && !strings.Contains(name, "[") && ahead.take(sign) {
			*s = ahead
			return named(name, attr.Op(op)), true
		}
	}
	return attr.Setting{}, false
}

func (s scanner) atSetting() bool {
	_, found := s.setting()
	return found
}

func named(fullName string, op attr.Op) attr.Setting {
	name, key, _ := strings.Cut(fullName, ".")
	return attr.Setting{Name: name, Key: key, Op: op}
}
