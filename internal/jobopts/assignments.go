package jobopts

import (
	"errors"
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/typed"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// assignments reads "name=value,...". A value runs on to the next "name=" after a comma or blank,
// so that depend=afterok:1,afterany:2 is one value.
func assignments(text string) ([]attr.Setting, error) {
	if err := typed.CheckUnquoted(text); err != nil {
		return nil, err
	}
	var settings []attr.Setting
	for text = strings.Trim(text, separators); len(settings) == 0 || text != ""; text = strings.TrimLeft(text, separators) {
		if !startsAssignment(text) {
			return nil, fmt.Errorf("%+.60q is not NAME=VALUE", text)
		}
		name, rest, _ := strings.Cut(text, "=")
		end, err := valueEnd(rest)
		if err != nil {
			return nil, err
		}
		value := selectspec.Unquote(strings.TrimRight(rest[:end], separators))
		settings, text = append(settings, attr.Setting{Name: strings.TrimSpace(name), Value: value}), rest[end:]
	}
	return settings, nil
}

const (
	blanks     = " \t\r\n"
	separators = blanks + ","
)

func startsAssignment(text string) bool {
	end := strings.IndexAny(text, separators+`=:+@/"'`)
	return end > 0 && strings.HasPrefix(strings.TrimLeft(text[end:], blanks), "=")
}

func valueEnd(text string) (int, error) {
	last := byte('=') // the last character that is no blank
	for i := 0; i < len(text); i++ {
		c := text[i]
		inside := last == '=' || last == ':' || last == '+' // "2 : ncpus=4" is one value
		switch {
		case (c == '"' || c == '\'') && last == '=':
			length := strings.IndexByte(text[i+1:], c)
			if length < 0 {
				return 0, errors.New("a quote is not closed")
			}
			i += length + 1
		case c == ',' || !inside && strings.IndexByte(blanks, c) >= 0:
			if startsAssignment(text[i+1:]) {
				return i, nil
			}
		}
		if strings.IndexByte(blanks, c) < 0 {
			last = c
		}
	}
	return len(text), nil
}
