package cmdline

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/typed"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Option is one option as it was given. One that takes no value has the Value "true".
type Option struct{ Name, Value string }

// Line is a command line, taken apart.
type Line struct {
	Options  []Option
	Operands []string
	Tail     []string // what follows "--"; nil if there is no "--"
}

// Split reads arguments as GNU getopt does, which is PBS's syntax: letters may be
// joined (-Iqworkq), and options may follow operands. Aliases get their flag's first name.
func Split(flags []cli.Flag, args []string) (Line, error) {
	s := splitter{flags: flags, args: args}
	for len(s.args) > 0 {
		arg := s.next()
		var err error
		switch {
		case arg == "--":
			s.Tail, s.args = append([]string{}, s.args...), nil
		case strings.HasPrefix(arg, "--"):
			err = s.word(arg[2:])
		case len(arg) > 1 && arg[0] == '-':
			err = s.letters(arg[1:])
		default:
			// An option whose dash came from a web page looks like an operand.
			first, _ := utf8.DecodeRuneInString(arg)
			if err = typed.Check(string(first)); err != nil {
				err = Usagef("in %q, %v", arg, err)
			}
			s.Operands = append(s.Operands, arg)
		}
		if err != nil {
			return Line{}, err
		}
	}
	return s.Line, nil
}

type splitter struct {
	Line
	flags []cli.Flag
	args  []string
}

func (s *splitter) next() string {
	arg := s.args[0]
	s.args = s.args[1:]
	return arg
}

func (s *splitter) find(name string) (canonical string, takesValue bool) {
	for _, flag := range s.flags {
		if names := flag.Names(); slices.Contains(names, name) {
			_, isSwitch := flag.(*cli.BoolFlag)
			return names[0], !isSwitch
		}
	}
	return "", false
}

func (s *splitter) word(text string) error {
	typedName, value, hasValue := strings.Cut(text, "=")
	name, takesValue := s.find(typedName)
	switch {
	case name == "":
		var known []string
		for _, flag := range s.flags {
			if name := flag.Names()[0]; len(name) > 1 {
				known = append(known, "--"+name)
			}
		}
		return Usagef("unrecognized option '--%s'%s", typedName, selectspec.Suggest("--"+typedName, known))
	case hasValue && !takesValue:
		return Usagef("option '--%s' takes no value", typedName)
	case !takesValue:
		value = "true"
	case !hasValue:
		return s.valueFollows(name)
	}
	s.Options = append(s.Options, Option{name, value})
	return nil
}

func (s *splitter) letters(text string) error {
	for i, letter := range text {
		name, takesValue := s.find(string(letter))
		switch {
		case name == "":
			if err := typed.Check(string(letter)); err != nil {
				return Usagef("%v", err)
			}
			return Usagef("invalid option -- '%c'", letter)
		case !takesValue:
			s.Options = append(s.Options, Option{name, "true"})
		case i+1 == len(text):
			return s.valueFollows(name)
		default:
			s.Options = append(s.Options, Option{name, text[i+1:]})
			return nil
		}
	}
	return nil
}

func (s *splitter) valueFollows(name string) error {
	if len(s.args) == 0 {
		return Usagef("option requires an argument -- '%s'", name)
	}
	s.Options = append(s.Options, Option{name, s.next()})
	return nil
}
