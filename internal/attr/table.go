package attr

import (
	"fmt"
	"strings"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// Access says who may set an attribute, or what a caller may do. Each level includes those before it.
type Access uint8

// The levels of access.
const (
	User Access = iota
	Operator
	Manager
	ReadOnly // nobody
)

func (a Access) String() string { return [...]string{"user", "operator", "manager", "nobody"}[a] }

// Def declares one attribute of a T.
type Def[T any] struct {
	Name    string
	Flag    string // its option in qsub and qalter, without the dash; "" if it is given with -W
	Access  Access
	Default string
	Help    string
	// WhileRunning allows a change to a job that has started.
	WhileRunning bool
	Field[T]
}

// Field is how an attribute is kept in a T.
type Field[T any] struct {
	Type  string // for the reference pages
	Keyed bool   // written Name.Key
	Show  func(object *T, name string, out *List)
	// Set never changes a slice or map in place, so a shallow copy of T is safe to edit.
	// It is nil for an attribute that is only shown.
	Set func(object *T, setting Setting, known selectspec.Catalogue) error
}

// Table is all the attributes of a T, in the order in which they are shown.
type Table[T any] []Def[T]

// Find returns the attribute of that name, in any letter case.
func (t Table[T]) Find(name string) (*Def[T], error) {
	for i := range t {
		if strings.EqualFold(t[i].Name, name) {
			return &t[i], nil
		}
	}
	var names []string
	for i := range t {
		if t[i].Set != nil {
			names = append(names, t[i].Name)
		}
	}
	return nil, fmt.Errorf("%+q%s", name, selectspec.Suggest(name, names))
}

// Show appends the object's attributes to out, which may be reused between objects.
func (t Table[T]) Show(object *T, out List) List {
	for i := range t {
		if show := t[i].Show; show != nil {
			show(object, t[i].Name, &out)
		}
	}
	return out
}

// Resolve returns the attribute that a setting names, and the setting with a dotted name such as
// fairshare.half_life in one piece.
func (t Table[T]) Resolve(setting Setting) (*Def[T], Setting, error) {
	for i := range t {
		if t[i].Keyed && strings.EqualFold(t[i].Name, setting.Name) {
			return &t[i], setting, nil
		}
	}
	setting.Name, setting.Key = setting.FullName(), ""
	def, err := t.Find(setting.Name)
	return def, setting, err
}

// Reset gives each attribute of a new object its default.
func (t Table[T]) Reset(object *T) {
	for i := range t {
		if def := &t[i]; def.Default != "" && def.Set != nil {
			if err := def.Set(object, Setting{Name: def.Name, Value: def.Default}, nil); err != nil {
				panic(fmt.Sprintf("the default of %s: %v", def.Name, err))
			}
		}
	}
}
