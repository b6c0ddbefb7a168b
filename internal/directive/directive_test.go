package directive

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/render"
)

func TestParse(t *testing.T) {
	type settings = []attr.Setting
	for text, want := range map[string]api.Directive{
		"p s": {Verb: api.Print, Object: api.Server},
		"s q a,b@head Priority+=5  # more": {Verb: api.Set, Object: api.Queue, Names: []string{"a", "b"},
			Settings: settings{{Name: "Priority", Op: attr.Add, Value: "5"}}},
		"set server max_run = [u:bob=5],[o:PBS_ALL=9], \\\r\n default_chunk.ncpus=2": {Verb: api.Set, Object: api.Server,
			Settings: settings{{Name: "max_run", Value: "[u:bob=5],[o:PBS_ALL=9]"}, {Name: "default_chunk", Key: "ncpus", Value: "2"}}},
		`set user ann@ad.example.com,AD\ann,20231234 shares = 2`: {Verb: api.Set, Object: api.User, Names: []string{"ann@ad.example.com", `AD\ann`, "20231234"},
			Settings: settings{{Name: "shares", Value: "2"}}},
		`c p vision users = ann@ad.example.com,AD\ann`: {Verb: api.Create, Object: api.Project, Names: []string{"vision"},
			Settings: settings{{Name: "users", Value: `ann@ad.example.com,AD\ann`}}},
		"list user @default":         {Verb: api.List, Object: api.User, Names: []string{"@default"}},
		"unset server default_queue": {Verb: api.Set, Object: api.Server, Settings: settings{{Name: "default_queue", Op: attr.Unset}}},
		`set node acn01[0] comment = 'a; "b" # c'`: {Verb: api.Set, Object: api.Node, Names: []string{"acn01[0]"},
			Settings: settings{{Name: "comment", Value: `a; "b" # c`}}},
		"import hook h application/x-python base64 -\naGVs\nbG8=\n\n": {Verb: api.Import, Object: api.Hook, Names: []string{"h"},
			ContentType: "application/x-python", Content: []byte("hello")},
	} {
		got := Parse(text)
		if len(got) != 1 || got[0].Err != nil {
			t.Errorf("%q gives %+v", text, got)
		} else if diff := cmp.Diff(want, got[0].Directive); diff != "" {
			t.Errorf("%q: %s", text, diff)
		}
	}
}

func TestAnErrorNamesItsCauseAndSparesTheNextLine(t *testing.T) {
	for text, want := range map[string]string{
		"craete queue a":               "create",
		"set queue a enabled":          "ATTRIBUTE = VALUE",
		"set node a comment = fan off": "quotes",
		`set node a comment = "fan`:    "not closed",
		"set queue a Priority =":       "unset",
		"delete queue":                 "name the queue",
	} {
		got := Parse("\n" + text + "\nlist server")
		if len(got) != 2 || got[0].Err == nil || !strings.Contains(got[0].Err.Error(), want) || got[0].Line != 2 || got[1].Err != nil {
			t.Errorf("%q gives %+v, not an error with %q", text, got, want)
		}
	}
}

var awkward = rapid.StringOf(rapid.RuneFrom([]rune("ab =,;#\"'\\[]@.+-\t\n–é")))

func TestQuotedValuesComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := render.Safe(awkward.Draw(t, "value"))
		got := Parse("set node n comment = " + Quote(value) + "\nlist server")
		if len(got) != 2 || got[0].Err != nil || got[0].Directive.Settings[0].Value != value {
			t.Fatalf("%s gives %+v", Quote(value), got)
		}
	})
}

func TestPrintedUsersComeBack(t *testing.T) {
	for _, name := range []string{"ann@ad.example.com", `AD\ann`, `AD\ann lee`, "20231234", "ann$"} {
		got := Parse("set user " + Quote(name) + " shares = 2")
		if len(got) != 1 || got[0].Err != nil || !cmp.Equal(got[0].Directive.Names, []string{name}) {
			t.Errorf("%s gives %+v", Quote(name), got)
		}
	}
}

func TestEachStatementIsACommandOrAnError(t *testing.T) {
	starts := rapid.SampledFrom([]string{"", "s q ", "u s ", "l n ", "c r a ", "import hook h t base64 -\n"})
	rapid.Check(t, func(t *rapid.T) {
		for _, statement := range Parse(starts.Draw(t, "start") + awkward.Draw(t, "rest")) {
			if statement.Err == nil && statement.Directive.Verb == "" {
				t.Fatalf("%+v", statement)
			}
		}
	})
}
