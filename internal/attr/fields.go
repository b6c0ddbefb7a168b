package attr

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// The fields below show nothing for a zero value, unless they say otherwise. Unset restores the zero value.

const maxText = 4096

// CheckText refuses what could break a listing or a log: control characters, and bytes that are not UTF-8.
func CheckText(text string) error {
	if len(text) > maxText {
		return fmt.Errorf("it is longer than %d bytes", maxText)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return fmt.Errorf("%+.80q holds a control character or is not UTF-8; remove that character", text)
	}
	return nil
}

// Scalar is a field with one value, which parse reads and show prints.
func Scalar[T any, V comparable](typeName string, kind Kind, at func(*T) *V, parse func(string) (V, error), show func(V) string) Field[T] {
	var zero V
	return Field[T]{
		Type: typeName,
		Show: func(object *T, name string, out *List) {
			if value := *at(object); value != zero {
				out.Add(name, "", kind, show(value))
			}
		},
		Set: func(object *T, setting Setting, _ selectspec.Catalogue) (err error) {
			switch setting.Op {
			case Unset:
				*at(object) = zero
			case Set:
				*at(object), err = parse(setting.Value)
			default:
				err = errors.New(`it is neither a number nor a list, so use "=" in place of "+=" or "-="`)
			}
			return err
		},
	}
}

// Parsed is a text that parse checks and tidies.
func Parsed[T any](typeName string, at func(*T) *string, parse func(string) (string, error)) Field[T] {
	checked := func(text string) (string, error) {
		if err := CheckText(text); err != nil {
			return "", err
		}
		return parse(text)
	}
	return Scalar(typeName, Text, at, checked, func(text string) string { return text })
}

// String is any one line of text.
func String[T any](at func(*T) *string) Field[T] {
	return Parsed("text", at, func(text string) (string, error) { return text, nil })
}

// Choice is one of some words, in any letter case.
func Choice[T any](at func(*T) *string, choices ...string) Field[T] {
	return Parsed(strings.Join(choices, ", "), at, func(text string) (string, error) { return Choose(text, choices) })
}

// Choose returns the choice that text names, in any letter case.
func Choose(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(choice, strings.TrimSpace(text)) {
			return choice, nil
		}
	}
	return "", fmt.Errorf("%+.80q is not one of %s", text, strings.Join(choices, ", "))
}

// Flag is True or False, and shown only when True.
func Flag[T any](at func(*T) *bool) Field[T] {
	return Scalar("boolean", Text, at, selectspec.ParseBool, func(bool) string { return "True" })
}

// Bool is True or False, and always shown.
func Bool[T any](at func(*T) *bool) Field[T] {
	field := Flag(at)
	field.Show = func(object *T, name string, out *List) { out.AddBool(name, *at(object)) }
	return field
}

// Int is a whole number within bounds.
func Int[T any](at func(*T) *int64, least, most int64) Field[T] {
	parse := func(text string) (int64, error) {
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("%+.80q is not a whole number from %d to %d", text, least, most)
		}
		return n, nil
	}
	show := func(n int64) string { return strconv.FormatInt(n, 10) }
	return arithmetic(Scalar("number", Number, at, parse, show), at, least, most)
}

// Duration is a number of seconds, shown as HH:MM:SS.
func Duration[T any](at func(*T) *int64, least int64) Field[T] {
	show := func(n int64) string { return selectspec.Duration(n).String() }
	return arithmetic(Scalar("duration", Text, at, amountOf(selectspec.Time), show), at, least, int64(selectspec.MaxDuration))
}

// Seconds is a duration that is shown as a plain number, even 0.
func Seconds[T any](at func(*T) *int64) Field[T] { return Counted(Duration(at, 0), at) }

// Counted makes a field show its number, even 0.
func Counted[T any](field Field[T], at func(*T) *int64) Field[T] {
	field.Show = func(object *T, name string, out *List) { out.AddNumber(name, *at(object)) }
	return field
}

// Size is a number of bytes, of which 0 stands for unset.
func Size[T any](at func(*T) *int64) Field[T] {
	show := func(n int64) string { return selectspec.SizeOf(n).String() }
	return arithmetic(Scalar("size", Text, at, amountOf(selectspec.Bytes), show), at, 1, math.MaxInt64)
}

func amountOf(kind selectspec.Type) func(string) (int64, error) {
	return func(text string) (int64, error) {
		value, err := kind.Parse(text)
		return value.N, err
	}
}

// arithmetic adds "+=", "-=" and bounds to a numeric field.
func arithmetic[T any](field Field[T], at func(*T) *int64, least, most int64) Field[T] {
	assign := field.Set
	field.Set = func(object *T, setting Setting, known selectspec.Catalogue) error {
		before, op := *at(object), setting.Op
		if op != Unset {
			setting.Op = Set
		}
		if err := assign(object, setting, known); err != nil || op == Unset {
			return err
		}
		n := op.combine(before, *at(object))
		if n < least || n > most {
			return fmt.Errorf("%d is not from %d to %d", n, least, most)
		}
		*at(object) = n
		return nil
	}
	return field
}

func (op Op) combine(before, operand int64) int64 {
	switch op {
	case Add:
		return before + operand
	case Remove:
		return before - operand
	default:
		return operand
	}
}

// Strings is a list with commas between its items. If tidy is not nil, it checks each.
func Strings[T any](at func(*T) *[]string, tidy func(string) (string, error)) Field[T] {
	return Field[T]{
		Type: "list",
		Show: func(object *T, name string, out *List) { out.AddText(name, strings.Join(*at(object), ",")) },
		Set: func(object *T, setting Setting, _ selectspec.Catalogue) error {
			var given []string
			for item := range strings.SplitSeq(setting.Value, ",") {
				if item = strings.TrimSpace(item); item == "" {
					continue
				}
				err := CheckText(item)
				if err == nil && tidy != nil {
					item, err = tidy(item)
				}
				if err != nil {
					return err
				}
				given = append(given, item)
			}
			*at(object) = Edit(*at(object), setting.Op, given, func(item string) string { return item })
			return nil
		},
	}
}

// Edit returns a new list: the given items alone, or list with them or without them. Items of equal key are one.
func Edit[V any, K comparable](list []V, op Op, given []V, key func(V) K) []V {
	last := make(map[K]int, len(given))
	for i, item := range given {
		last[key(item)] = i + 1
	}
	var edited []V
	if op == Add || op == Remove {
		edited = slices.DeleteFunc(slices.Clone(list), func(old V) bool { return last[key(old)] != 0 })
	}
	for i, item := range given {
		if (op == Set || op == Add) && last[key(item)] == i+1 {
			edited = append(edited, item)
		}
	}
	return edited
}

// ErrUnknownResource marks the error of a setting whose key is no resource.
var ErrUnknownResource = errors.New("")

// FindResource returns the resource that a setting's key names.
func FindResource(setting Setting, known selectspec.Catalogue) (selectspec.Definition, error) {
	if setting.Key == "" {
		return selectspec.Definition{}, fmt.Errorf("name a resource, as in %s.ncpus", setting.Name)
	}
	def, err := known.Find(setting.Key)
	if err != nil {
		return def, fmt.Errorf("%w%w", ErrUnknownResource, err)
	}
	return def, nil
}

// Resources has a value for each resource, written Name.RESOURCE. Check may refuse a resource, or change its type.
func Resources[T any](at func(*T) *selectspec.Resources, check func(*selectspec.Definition) error) Field[T] {
	return Field[T]{
		Type: "resources", Keyed: true,
		Show: func(object *T, name string, out *List) { out.AddResources(name, *at(object)) },
		Set: func(object *T, setting Setting, known selectspec.Catalogue) error {
			list := at(object)
			if setting.Op == Unset && setting.Key == "" {
				*list = nil
				return nil
			}
			def, err := FindResource(setting, known)
			if err == nil && check != nil {
				err = check(&def)
			}
			if err != nil {
				return err
			}
			if setting.Op == Unset {
				*list = list.Without(def.Name)
				return nil
			}
			before, _ := list.Get(def.Name)
			value, err := editValue(def, before, setting)
			if err == nil {
				*list = list.With(def.Name, value).Sorted()
			}
			return err
		},
	}
}

func editValue(def selectspec.Definition, before selectspec.Value, setting Setting) (selectspec.Value, error) {
	if def.Name == "select" { // it may hold quotes, and is read once the whole request is known
		return selectspec.Label(selectspec.Unquote(setting.Value)), nil
	}
	value, err := def.Type.Parse(setting.Value)
	switch {
	case err != nil || setting.Op == Set:
	case def.Type == selectspec.StringArray:
		items := func(text string) []string { return strings.FieldsFunc(text, func(r rune) bool { return r == ',' }) }
		value.Text = strings.Join(Edit(items(before.Text), setting.Op, items(value.Text), strings.TrimSpace), ",")
	case def.Type.Numeric():
		if value.N = setting.Op.combine(before.N, value.N); value.N < 0 {
			err = errors.New("the result would be negative")
		} else if def.Type == selectspec.Bytes {
			value = selectspec.SizeOf(value.N).Value()
		}
	default:
		err = fmt.Errorf(`%s is a %s, so use "="`, def.Name, def.Type)
	}
	return value, err
}

// Shown is an attribute that nobody sets.
func Shown[T any](typeName string, show func(object *T, name string, out *List)) Field[T] {
	return Field[T]{Type: typeName, Show: show}
}
