package commands

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/directive"
	"github.com/kerf-hpc/kerf/internal/render"
)

// fetch returns the objects that a directive names, with only the attributes that it names.
// A refusal of some names comes with the records of the others.
func (m *manager) fetch(d api.Directive) ([]attr.Record, error) {
	query := api.ObjectQuery{Object: d.Object, Names: d.Names, Settable: d.Verb == api.Print}
	if slices.Contains(d.Names, everyObject) {
		query.Names = nil
	}
	all, err := cmdline.Records(m.conn, query)
	if err == nil && len(all.Errors) > 0 {
		err = all.Errors[0]
	}
	for i := range all.Records {
		record := &all.Records[i]
		record.Attrs = slices.DeleteFunc(record.Attrs, func(value attr.Value) bool { return !wanted(d.Settings, value) })
		if len(all.Records) == 1 && len(record.Attrs) == 0 && len(d.Settings) == 1 {
			warn(m.Context, []string{d.Settings[0].FullName() + " is unset, or is no attribute"})
		}
	}
	return all.Records, err
}

func single(kind api.Object) bool { return kind == api.Server || kind == api.Sched }

// settleNames tells a name from an attribute in "list server default_queue", where the word after the object is seldom a name.
func (m *manager) settleNames(d api.Directive) (api.Directive, error) {
	if !single(d.Object) {
		return d, nil
	}
	var attributes []attr.Setting
	for _, name := range d.Names {
		if name == everyObject {
			continue
		}
		notThisServer := cmdline.CheckServer(m.conn, name)
		switch {
		case notThisServer == nil:
		case client.IsOutage(notThisServer) || len(d.Settings) > 0:
			return d, notThisServer
		default:
			attributes = append(attributes, attr.Setting{Name: name})
		}
	}
	d.Names, d.Settings = nil, append(d.Settings, attributes...)
	return d, nil
}

func wanted(settings []attr.Setting, value attr.Value) bool {
	return len(settings) == 0 || slices.ContainsFunc(settings, func(s attr.Setting) bool {
		return strings.EqualFold(s.FullName(), value.Name) || strings.EqualFold(s.FullName(), value.Name+"."+value.Key)
	})
}

func (m *manager) list(d api.Directive) error {
	d, err := m.settleNames(d)
	if err != nil {
		return err
	}
	records, err := m.fetch(d)
	heading := strings.ToUpper(string(d.Object[:1])) + string(d.Object[1:]) + " "
	return cmp.Or(cmdline.PrintRecords(render.Listing{Heading: heading, Block: render.Block{Indent: "    "}}, "", records), err)
}

// print writes the commands that rebuild objects. Those of the server come with all that they may refer to.
func (m *manager) print(d api.Directive) error {
	d, err := m.settleNames(d)
	if err != nil {
		return err
	}
	parts := []api.Directive{d}
	if d.Object == api.Server && len(d.Settings) == 0 {
		parts = nil
		for _, kind := range []api.Object{api.Resource, api.Queue, api.Account, api.Project, api.User, api.Server} {
			parts = append(parts, api.Directive{Verb: api.Print, Object: kind})
		}
	}
	var buf []byte
	for _, part := range parts {
		records, err := m.fetch(part)
		if buf = appendDefinitions(buf, part.Object, records); err == nil && part.Object == api.Hook {
			buf, err = m.appendHookFiles(buf, records)
		}
		if err != nil {
			return cmp.Or(cmdline.Print(buf), err)
		}
	}
	return cmdline.Print(buf)
}

func appendDefinitions(buf []byte, kind api.Object, records []attr.Record) []byte {
	// Hosts join by themselves, and users need not be made.
	made := !single(kind) && kind != api.Node && kind != api.User
	if made && len(records) > 0 {
		buf = fmt.Appendf(buf, "#\n# Create %ss and set their attributes.\n#\n", kind)
	}
	// A routing queue comes after those that it names.
	slices.SortStableFunc(records, func(a, b attr.Record) int {
		return strings.Compare(a.Attrs.Get("queue_type", ""), b.Attrs.Get("queue_type", ""))
	})
	for _, record := range records {
		object := string(kind)
		if !single(kind) {
			object += " " + directive.Quote(record.Name)
		}
		if made {
			buf = fmt.Appendf(buf, "#\n# Create and define %s\n#\ncreate %[1]s\n", object)
		} else if len(record.Attrs) > 0 {
			buf = fmt.Appendf(buf, "#\n# Set %s attributes.\n#\n", object)
		}
		for i, value := range record.Attrs {
			op := "="
			if i > 0 && record.Attrs[i-1].Name == value.Name && record.Attrs[i-1].Key == value.Key {
				op = "+="
			}
			name := attr.Setting{Name: value.Name, Key: value.Key}.FullName()
			buf = fmt.Appendf(buf, "set %s %s %s %s\n", object, name, op, directive.Quote(render.Safe(value.Text)))
		}
	}
	return buf
}

func (m *manager) appendHookFiles(buf []byte, hooks []attr.Record) ([]byte, error) {
	for _, hook := range hooks {
		for _, contentType := range []string{"application/x-python", "application/x-executable", "application/x-config"} {
			exported, err := client.Call(m.conn, api.Manage, api.Directive{Verb: api.Export, Object: api.Hook, Names: []string{hook.Name}, ContentType: contentType})
			if client.IsOutage(err) {
				return buf, err
			}
			if len(exported.Content) > 0 { // else the hook has no file of this type
				buf = fmt.Appendf(buf, "import hook %s %s base64 -\n", directive.Quote(hook.Name), contentType)
				buf = append(appendBase64(buf, exported.Content), '\n')
			}
		}
	}
	return buf, nil
}

func appendBase64(buf, content []byte) []byte {
	const perLine = 57 // makes 76 characters
	for line := range slices.Chunk(content, perLine) {
		buf = append(base64.StdEncoding.AppendEncode(buf, line), '\n')
	}
	return buf
}
