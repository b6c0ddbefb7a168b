// Package directive is the grammar of qmgr:
//
//	VERB OBJECT [NAME[,NAME]] [ATTRIBUTE[.KEY] =|+=|-= VALUE[,...]]
package directive

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/typed"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// Statement is one command, or the reason why it could not be read.
type Statement struct {
	Line int    // where it begins, from 1
	Text string // as typed
	// For List and Print, the Settings of Directive name the attributes to show.
	Directive api.Directive
	Servers   []string // those that its names give, as in workq@head
	File      string   // of Import and Export; "" or "-" for standard input or output
	Base64    bool     // File holds base64
	Err       error
}

// The verbs that only qmgr itself acts on.
const (
	Quit   api.Verb = "quit"
	Help   api.Verb = "help"
	Active api.Verb = "active" // Names become the default for that kind of object
)

const unset api.Verb = "unset"

// An abbreviation means the first word that it begins.
var (
	verbs = []api.Verb{Active, api.Create, api.Destroy, api.Set, unset, api.List, api.Print, api.Import, api.Export, Quit, "exit", Help, "?"}
	kinds = []api.Object{api.Server, api.Queue, api.Node, api.Resource, api.Sched, api.Hook, api.Account, api.User, api.Project, api.Vnode}
)

// Parse reads a script. A statement with an error does not disturb those after it.
func Parse(text string) []Statement {
	var statements []Statement
	var encoded strings.Builder
	lastLine := 0
	for next := range commands(string(typed.Clean([]byte(text)))) {
		// As "print hook" writes it, base64 follows its import, up to a blank line.
		if n := len(statements); n > 0 && statements[n-1].takesLines() && next.line == lastLine+1 && !strings.Contains(next.text, " ") {
			encoded.WriteString(next.text)
			lastLine++
			continue
		}
		takeContent(statements, &encoded)
		lastLine = next.line
		statement := Statement{Line: next.line, Text: next.text}
		if err := cmp.Or(next.err, typed.CheckUnquoted(next.text)); err != nil {
			statement.Err = err
		} else {
			statement.Err = statement.read(&scanner{next.text})
		}
		if statement.Err != nil {
			statement.Err = fmt.Errorf("Syntax error: %w", statement.Err) //nolint:staticcheck // PBS's words
		}
		statements = append(statements, statement)
	}
	takeContent(statements, &encoded)
	return statements
}

func (st *Statement) takesLines() bool {
	return st.Err == nil && st.Directive.Verb == api.Import && st.Base64 && st.File == "-"
}

// takeContent gives the last statement the base64 that followed it, if any did.
func takeContent(statements []Statement, encoded *strings.Builder) {
	if encoded.Len() > 0 {
		last := &statements[len(statements)-1]
		last.Directive.Content, last.Err = base64.StdEncoding.DecodeString(encoded.String())
		encoded.Reset()
	}
}

func (st *Statement) read(s *scanner) (err error) {
	d := &st.Directive
	if d.Verb, err = keyword(s.word(" \t"), verbs, "a command"); err != nil {
		return err
	}
	switch d.Verb {
	case Quit, "exit":
		d.Verb = Quit
		return nil
	case Help, "?":
		d.Verb = Help
		return nil
	}
	if d.Object, err = keyword(s.word(" \t"), kinds, "a kind of object"); err != nil {
		return err
	}
	if d.Object == api.Vnode {
		d.Object = api.Node
	}
	if hasNames(d, *s) {
		st.readNames(s)
	}
	switch d.Verb {
	case api.Import, api.Export:
		err = st.readTransfer(s)
	case api.Create, api.Set:
		d.Settings, err = s.settings()
	case unset, api.List, api.Print:
		for s.more() {
			d.Settings = append(d.Settings, named(s.word(" \t,"), attr.Unset))
			s.take(",")
		}
	}
	if err == nil && s.more() {
		err = fmt.Errorf("%+.40q is left over; put quotes around a value that has blanks or commas", s.rest)
	}
	return cmp.Or(err, complete(d))
}

func keyword[T ~string](word string, known []T, what string) (T, error) {
	lower := strings.ToLower(word)
	names := make([]string, len(known))
	for i, name := range known {
		if word != "" && (strings.HasPrefix(string(name), lower) || lower == string(name)+"s") {
			return name, nil
		}
		names[i] = string(name)
	}
	if word == "" {
		return "", fmt.Errorf("%s is missing: one of %s", what, strings.Join(names, ", "))
	}
	return "", fmt.Errorf("%+.40q is not %s%s", word, what, cmp.Or(selectspec.Suggest(lower, names), "; use one of "+strings.Join(names, ", ")))
}

// hasNames tells names from attributes. The server and the scheduler need no name.
func hasNames(d *api.Directive, ahead scanner) bool {
	if !ahead.more() || ahead.atSetting() {
		return false
	}
	if single := d.Object == api.Server || d.Object == api.Sched; single && d.Verb == unset {
		ahead.names()
		return ahead.more()
	}
	return true
}

func (s *scanner) names() []string {
	names := []string{s.word(" \t,")}
	for s.take(",") {
		names = append(names, s.word(" \t,"))
	}
	return names
}

// readNames takes the server off the name of one of PBS's objects.
// The other kinds are Kerf's own, and there an "@" is part of the name, as in ann@ad.example.com.
func (st *Statement) readNames(s *scanner) {
	d := &st.Directive
	staysWhole := d.Object == api.User || d.Object == api.Account || d.Object == api.Project
	for _, typed := range s.names() {
		name, server, located := strings.Cut(typed, "@")
		switch {
		case !located || staysWhole && name != "":
			d.Names = append(d.Names, typed)
		case name == "":
			d.Names, st.Servers = append(d.Names, "@default"), append(st.Servers, server)
		default:
			d.Names, st.Servers = append(d.Names, name), append(st.Servers, server)
		}
	}
}

// settings reads assignments. A comma that no assignment follows is part of the value before it.
func (s *scanner) settings() ([]attr.Setting, error) {
	var settings []attr.Setting
	for s.more() {
		setting, found := s.setting()
		if !found {
			if len(settings) > 0 {
				break
			}
			return nil, fmt.Errorf("%+.40q is not ATTRIBUTE = VALUE", s.rest)
		}
		if !s.more() || s.rest[0] == ',' {
			return nil, fmt.Errorf("%s has no value; to remove an attribute, use unset", setting.FullName())
		}
		items := []string{s.word(" \t,")}
		for s.take(",") && s.more() && !s.atSetting() {
			items = append(items, s.word(" \t,"))
		}
		setting.Value = strings.Join(items, ",")
		settings = append(settings, setting)
	}
	return settings, nil
}

func (st *Statement) readTransfer(s *scanner) error {
	d := &st.Directive
	d.ContentType = s.word(" \t")
	encoding := s.word(" \t")
	st.File, st.Base64 = s.word(" \t"), encoding == "base64"
	if d.Object != api.Hook || len(d.Names) != 1 || !st.Base64 && encoding != "default" || d.Verb == api.Import && st.File == "" {
		return fmt.Errorf("write: %s hook NAME application/x-python default FILE", d.Verb)
	}
	return nil
}

// complete checks that nothing is missing, and turns "unset" into the Set that it is.
func complete(d *api.Directive) error {
	switch {
	case slices.Contains(d.Names, ""):
		return errors.New("a name is empty")
	case (d.Verb == api.Create || d.Verb == api.Destroy) && len(d.Names) == 0:
		return fmt.Errorf("name the %s to %s", d.Object, d.Verb)
	case (d.Verb == api.Set || d.Verb == unset) && len(d.Settings) == 0:
		return fmt.Errorf("name the attribute to %s", d.Verb)
	case d.Verb == unset:
		d.Verb = api.Set
	}
	return nil
}
