package qsub

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/typed"
)

// maxDirectives bounds the options in a script, whose merging is quadratic.
const maxDirectives = 10_000

// header is what the #PBS lines of a script say.
type header struct {
	directives []directive
	warnings   []string
}

type directive struct {
	cmdline.Option
	line int
}

// lines reads a script a line at a time.
type lines struct {
	rest   []byte
	number int
}

// next returns a line without the blanks at its end.
func (l *lines) next() []byte {
	var line []byte
	line, l.rest, _ = bytes.Cut(l.rest, []byte("\n"))
	l.number++
	return bytes.TrimRight(line, " \t\r")
}

func readHeader(script []byte, prefix string, flags []cli.Flag) (header, error) {
	var h header
	for l := (lines{rest: script}); prefix != "" && len(l.rest) > 0; {
		line := string(bytes.TrimLeftFunc(l.next(), unicode.IsSpace))
		text, isDirective := strings.CutPrefix(line, prefix)
		switch {
		case isDirective:
			number := l.number
			options, err := readDirective(l.continued(text, prefix), flags)
			if err != nil {
				return h, fmt.Errorf("directive error on line %d: %w", number, err)
			}
			for _, option := range options {
				h.directives = append(h.directives, directive{option, number})
			}
			if len(h.directives) > maxDirectives {
				return h, fmt.Errorf("the script has over %d directives, which is the limit", maxDirectives)
			}
		case len(line) > len(prefix) && strings.EqualFold(line[:len(prefix)], prefix) && isOption(line[len(prefix):]):
			h.warnOnce("line %d is ignored: write %s in that letter case", l.number, prefix)
		case isCommand(line):
			h.warnOfLate(l, line, prefix)
			return h, nil
		}
	}
	return h, nil
}

// continued joins the lines that a final backslash ties to text.
func (l *lines) continued(text, prefix string) string {
	var joined strings.Builder
	for strings.HasSuffix(text, `\`) {
		joined.WriteString(text[:len(text)-1])
		text = strings.TrimPrefix(string(l.next()), prefix)
	}
	return joined.String() + text
}

// isCommand takes a line without blanks at its ends. A lone colon is an old way to begin a script.
func isCommand(line string) bool { return line != "" && line[0] != '#' && line != ":" }

func isOption(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "-") }

func (h *header) warnOnce(format string, args ...any) {
	if len(h.warnings) == 0 {
		h.warnings = append(h.warnings, fmt.Sprintf(format, args...))
	}
}

// warnOfLate looks for directives below the first command. Those after a here-document may be another script's.
func (h *header) warnOfLate(l lines, command, prefix string) {
	first := l.number
	for line := []byte(command); len(l.rest) > 0 && !bytes.Contains(line, []byte("<<")); {
		line = bytes.TrimSpace(l.next())
		if text, found := bytes.CutPrefix(line, []byte(prefix)); found && isOption(string(text)) {
			h.warnings = append(h.warnings, fmt.Sprintf("line %d: this %s line and any later ones are ignored, because they come after the first command, on line %d; move them above it", l.number, prefix, first))
			return
		}
	}
}

func readDirective(text string, flags []cli.Flag) ([]cmdline.Option, error) {
	args, err := words(text)
	if err != nil {
		return nil, err
	}
	line, err := cmdline.Split(flags, args)
	switch {
	case err != nil:
		return nil, errors.New(err.Error()) // the script is at fault, not the command line
	case len(line.Operands) > 0:
		return nil, fmt.Errorf("%+.60q is not an option; put quotes around a value that has blanks, and # before a comment", line.Operands[0])
	case line.Tail != nil:
		return nil, errors.New("-- COMMAND belongs on the command line")
	}
	for _, option := range line.Options {
		if option.Name == "C" || len(option.Name) > 1 {
			return nil, fmt.Errorf("the option %s belongs on the command line", option.Name)
		}
	}
	return line.Options, nil
}

// words splits a directive into arguments. Quotes group and are removed, and a word that begins with # starts a comment.
func words(text string) ([]string, error) {
	var args []string
	var list byte // the option, if it is -l, -v or -W, whose list is being read
	for {
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		if text == "" || text[0] == '#' {
			return args, nil
		}
		if text[0] == '-' {
			list = 0
			if len(text) > 1 && strings.IndexByte("lvW", text[1]) >= 0 {
				list = text[1]
			}
		}
		word, rest, err := nextWord(text, list)
		if err != nil {
			return nil, err
		}
		args, text = append(args, word), rest
	}
}

// nextWord reads up to a blank. In a list it reads on over blanks around punctuation, as in "-l a=1, b = 2",
// and it keeps the quotes of a value, which protect its commas.
func nextWord(text string, list byte) (word, rest string, err error) {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '"' || r == '\'':
			length := strings.IndexRune(text[1:], r)
			if length < 0 {
				return "", "", fmt.Errorf("unmatched %c", r)
			}
			if size = length + 2; list != 0 && strings.HasSuffix(out.String(), "=") {
				out.WriteString(text[:size])
			} else {
				out.WriteString(text[1 : size-1])
			}
		case unicode.IsSpace(r):
			after := strings.TrimLeftFunc(text, unicode.IsSpace)
			if !runsOn(out.String(), after, list) {
				return out.String(), after, nil
			}
			size = len(text) - len(after)
		default:
			if err := typed.Check(text[:size]); err != nil {
				return "", "", err
			}
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String(), "", nil
}

func runsOn(before, after string, list byte) bool {
	if list == 0 || before == "" || after == "" || after[0] == '-' || after[0] == '#' {
		return false
	}
	glue := ",=:+"
	if list == 'v' {
		glue = ","
	}
	return strings.IndexByte(glue, before[len(before)-1]) >= 0 || strings.IndexByte(glue, after[0]) >= 0
}
