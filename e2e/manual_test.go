package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() { commands["example"] = plain(1, runExample) }

var fenced = regexp.MustCompile("(?ms)^```(\\w+)(?: file=(\\S+))?\n(.*?)^```$")

// standIns is the env.sh of the recipes. Each program checks what the real one would need.
const standIns = `-- env.sh --
PATH=$PWD/software:$PATH
-- software/torchrun --
#!/bin/sh
echo "$*" | grep -Ex -- '--nnodes 2 --node-rank [01] --nproc-per-node 8 --master-addr [^ ]+ --master-port [0-9]+ train.py'
-- software/jupyter --
#!/bin/sh
-- software/apptainer --
#!/bin/sh
test -d "$4" && test -n "$CUDA_VISIBLE_DEVICES"
`

func TestUsersGuide(t *testing.T)  { runGuide(t, "../docs/users.md") }
func TestAdminsGuide(t *testing.T) { runGuide(t, "../docs/admin.md") }

// runGuide makes a scenario of each section that has a console block, with the files that the section shows.
func runGuide(t *testing.T, path string) {
	page, err := os.ReadFile(path)
	check(t, err)
	var scenarios []string
	for section := range strings.SplitSeq(string(page), "\n## ") {
		script, files := "", standIns
		for _, block := range fenced.FindAllStringSubmatch(section, -1) {
			language, name, text := block[1], block[2], block[3]
			if name != "" {
				files += "-- " + name + " --\n" + text
			}
			if language != "console" {
				continue
			}
			for _, example := range strings.Split("\n"+strings.TrimSuffix(text, "\n"), "\n$ ")[1:] {
				name := fmt.Sprintf("example%d", strings.Count(script, "\n"))
				script, files = script+"example "+name+"\n", files+"-- "+name+" --\n"+example+"\n"
			}
		}
		if script != "" {
			title, _, _ := strings.Cut(section, "\n")
			path := filepath.Join(t.TempDir(), strings.ReplaceAll(title, " ", "-")+".txtar")
			check(t, os.WriteFile(path, []byte("up --layout karolina\nexec chmod -R +x software\n"+script+files), 0o644))
			scenarios = append(scenarios, path)
		}
	}
	runScripts(t, scenarios...)
}

// runExample runs the first line of a file, and expects the rest as its output, where "..." is any text.
// A command that only looks is repeated until the jobs before it have got that far.
func runExample(ts *testscript.TestScript, args []string) {
	line, shown, _ := strings.Cut(ts.ReadFile(args[0]), "\n")
	want := compile(ts, `(?s)\A`+strings.NewReplacer(`\.\.\.`, ".*", "\n", " *\n").Replace(regexp.QuoteMeta(shown))+`\z`)
	try := func() error {
		err := run(ts, "bash", "-c", "exec 2>&1; "+line)
		if refusal := strings.HasPrefix(shown, "qsub: "); (err != nil) != refusal || !want.MatchString(ts.ReadFile("stdout")) {
			return fmt.Errorf("%s (%v) does not print\n%s", line, err, shown) //nolint:errorlint // err may be nil
		}
		return nil
	}
	if regexp.MustCompile(`^(cat|head|qstat|qselect) `).MatchString(line) {
		until(ts, try)
	} else {
		ts.Check(try())
	}
}
