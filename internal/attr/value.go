// Package attr declares what an attribute is: how it is set, shown and documented.
// The tables themselves stand beside the types that they describe.
package attr

import (
	"strconv"
	"strings"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// Kind decides how a value is printed. Its content never does: a job named 007 stays a string.
type Kind uint8

// The kinds of values.
const (
	Text   Kind = iota
	Number      // bare in JSON
	Time        // Text is seconds since 1970; shown in the reader's time zone
	Item        // one item of a list; neighbours of one name join with commas, or form a JSON array
	Entry       // one Key=Text of a map; neighbours of one name join with commas, or form a JSON object
)

// Value is one shown attribute: "Name = Text", or "Name.Key = Text".
type Value struct {
	_    struct{} `cbor:",toarray"`
	Name string
	Key  string
	Kind Kind
	Text string
}

// List is an object's attributes, in the order in which PBS shows them.
type List []Value

// Record is a named object: a queue, a node, a hook.
type Record struct {
	Name  string `cbor:"1,keyasint"`
	Attrs List   `cbor:"2,keyasint,omitempty"`
}

// Add appends a value, unless it is empty.
func (l *List) Add(name, key string, kind Kind, text string) {
	if text != "" || kind == Entry {
		*l = append(*l, Value{Name: name, Key: key, Kind: kind, Text: text})
	}
}

// AddText appends a text, unless it is empty.
func (l *List) AddText(name, text string) { l.Add(name, "", Text, text) }

// AddNumber appends a whole number.
func (l *List) AddNumber(name string, n int64) { l.Add(name, "", Number, strconv.FormatInt(n, 10)) }

// AddTime appends a moment, unless it is 0.
func (l *List) AddTime(name string, unix int64) {
	if unix != 0 {
		l.Add(name, "", Time, strconv.FormatInt(unix, 10))
	}
}

// AddBool appends True or False.
func (l *List) AddBool(name string, truth bool) {
	if truth {
		l.AddText(name, "True")
	} else {
		l.AddText(name, "False")
	}
}

// AddResource appends name.key.
func (l *List) AddResource(name, key string, value selectspec.Value) {
	kind := Text
	if value.Type == selectspec.Long || value.Type == selectspec.Float {
		kind = Number
	}
	l.Add(name, key, kind, value.String())
}

// AddResources appends name.RESOURCE for each resource.
func (l *List) AddResources(name string, resources selectspec.Resources) {
	for _, resource := range resources {
		l.AddResource(name, resource.Name, resource.Value)
	}
}

// Get returns the text of name.key, with the items of a list joined by commas. It is "" if unset.
func (l List) Get(name, key string) string {
	var texts []string
	for _, value := range l {
		if value.Name == name && value.Key == key {
			texts = append(texts, value.Text)
		}
	}
	return strings.Join(texts, ",")
}

// Op is what a Setting does.
type Op uint8

// The operators of qmgr.
const (
	Set    Op = iota // =
	Add              // +=
	Remove           // -=
	Unset
)

// Setting is a change to one attribute, as the user typed it: "Name.Key = Value".
type Setting struct {
	Name  string `cbor:"1,keyasint"`
	Key   string `cbor:"2,keyasint,omitempty"`
	Op    Op     `cbor:"3,keyasint,omitempty"`
	Value string `cbor:"4,keyasint,omitempty"`
}

// FullName returns Name, or Name.Key.
func (s Setting) FullName() string {
	if s.Key == "" {
		return s.Name
	}
	return s.Name + "." + s.Key
}
