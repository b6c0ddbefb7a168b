package kerf_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/kerf-hpc/kerf/"

// TestImportRules holds the rules that docs/architecture.md lists.
func TestImportRules(t *testing.T) {
	const pure = `^server/internal/(state|sched|why)$`
	for _, rule := range []struct{ importer, except, list, forbidden string }{
		{`^(select|vnode|hooks)$`, "", "Deps", `^` + module + `(internal|server|mom)`},
		{`^(server|internal)\b`, "", "Deps", `^` + module + `mom\b`},
		{`^(mom|internal)\b`, "", "Deps", `^` + module + `server\b`},
		{`^cmd/kerf-(client|shepherd)$`, "", "Deps", `^` + module + `(server|mom)\b|nats-io`},
		{`.`, "cmd/kerf-nvml", "Deps", `go-nvml`},
		{pure, "", "Imports", `^(os|net|sync|context|math/rand)\b`},
	} {
		listed, err := exec.Command("go", "list", "-f", "{{.ImportPath}} {{join ."+rule.list+` " "}}`, "./...").Output()
		if err != nil {
			t.Fatal(err)
		}
		importer, forbidden, matched := regexp.MustCompile(rule.importer), regexp.MustCompile(rule.forbidden), false
		for line := range strings.Lines(string(listed)) {
			name, imports, _ := strings.Cut(strings.TrimPrefix(line, module), " ")
			if !importer.MatchString(name) || name == rule.except {
				continue
			}
			matched = true
			for imported := range strings.FieldsSeq(imports) {
				if forbidden.MatchString(imported) {
					t.Errorf("%s imports %s", name, imported)
				}
			}
		}
		if !matched {
			t.Errorf("no package matches %s", rule.importer)
		}
	}
}

func TestStateAndSchedulerHaveNoClockOrGoroutine(t *testing.T) {
	impure := regexp.MustCompile(`time\.(Now|Since|Until|After|Sleep|Tick)\(|(?m)^\s*go `)
	for _, pkg := range []string{"state", "sched", "why"} {
		files, _ := filepath.Glob("server/internal/" + pkg + "/*.go")
		if len(files) == 0 {
			t.Errorf("%s has no files", pkg)
		}
		for _, file := range files {
			source, err := os.ReadFile(file)
			if found := impure.Find(source); err != nil || found != nil && !strings.HasSuffix(file, "_test.go") {
				t.Errorf("%s: %q, %v", file, found, err)
			}
		}
	}
}
