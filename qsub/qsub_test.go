package qsub

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/job"
)

func TestVariables(t *testing.T) {
	for list, want := range map[string]map[string]string{
		"A=1,OWN":              {"A": "1", "OWN": "x,y"},
		`A='a,b', B="it's",C=`: {"A": "a,b", "B": "it's", "C": ""},
		`A='say "hi"',B=2`:     {"A": `say "hi"`, "B": "2"},
		`A=a\b,B=a\,b,C=x=y`:   {"A": `a\b`, "B": "a,b", "C": "x=y"},
	} {
		got := map[string]string{}
		if err := readVariables(list, map[string]string{"OWN": "x,y"}, got); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s gives %q, %v", list, got, err)
		}
	}
	if _, err := variables([]string{"BIG=" + strings.Repeat("x", job.MaxEnvironment)}, true, nil, "/"); err == nil {
		t.Error("an environment over the limit is accepted")
	}
}

func TestAnOuterJobsOriginIsReplaced(t *testing.T) {
	got, err := variables([]string{"PBS_O_WORKDIR=/outer", "PBS_O_LANG=C", "PATH=/bin"}, true, []string{"PBS_O_PATH=/mine"}, "/inner")
	if want := []string{"PBS_O_WORKDIR=/inner", "PBS_O_SYSTEM=Linux", "PATH=/bin", "PBS_O_PATH=/mine"}; err != nil || !cmp.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestWordsOfADirective(t *testing.T) {
	for text, want := range map[string][]string{
		` -N "a b"	-o x#y # it's mine`:     {"-N", "a b", "-o", "x#y"},
		` -l ncpus=2, mem=1gb -q a`:        {"-l", "ncpus=2,mem=1gb", "-q", "a"},
		` -l select = 2 : ncpus=2`:         {"-l", "select=2:ncpus=2"},
		` -v A="x,y",B=$HOME -v "C='1,2'"`: {"-v", `A="x,y",B=$HOME`, "-v", "C='1,2'"},
	} {
		if got, err := words(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s gives %q, %v", text, got, err)
		}
	}
}

func TestHowAScriptIsSavedChangesNothing(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"\n", "\n#PBS ", "-N a", " -l b=1", ",", " ", "\\", "'", `"`, "#", "-h", "true", "–"})
	flags := App().Flags
	rapid.Check(t, func(t *rapid.T) {
		script := "#!/bin/sh\n" + strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "") + "\n"
		want, wantErr := readHeader([]byte(script), "#PBS", flags)
		got, err := readHeader(asUnixScript([]byte("\ufeff"+strings.ReplaceAll(script, "\n", "\r\n"))), "#PBS", flags)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(header{}, directive{})); diff != "" || (err == nil) != (wantErr == nil) {
			t.Fatal(diff, err, wantErr)
		}
	})
}

func TestAUnixScriptKeepsItsCarriageReturns(t *testing.T) {
	for name, script := range map[string]string{
		"a here-document":          "#!/bin/sh\ncat <<END\nGET / HTTP/1.1\r\n\r\nEND\n",
		"a string on line 1":       "printf 'a\r\nb'\n",
		"a progress bar":           "printf '1%%\r2%%\r3%%\r'\n",
		"no final line end":        "printf 'a\rb\rc'",
		"a table after the script": "#!/bin/sh\ntail -2 $0; exit\na,b\r\n1,2\r\n",
		"an archive":               "#!/bin/sh\nexit\n\x1f\x8b\x00\r\n\xff",
	} {
		if got := string(asUnixScript([]byte(script))); got != script {
			t.Errorf("with %s, %q became %q", name, script, got)
		}
	}
}

func TestOtherSystemsLineEndsAreUndone(t *testing.T) {
	for saved, want := range map[string]string{
		"#!/bin/sh\r\necho a\r\necho b":                        "#!/bin/sh\necho a\necho b",
		"echo a\r\necho b\r\n":                                 "echo a\necho b\n",
		"#!/bin/sh\r\necho a\r\necho added\n":                  "#!/bin/sh\necho a\necho added\n",
		"#!/bin/sh\n#PBS -h\necho a\r\ntrue\r\n":               "#!/bin/sh\n#PBS -h\necho a\ntrue\n",
		"#!/bin/sh\r\nprintf 'a\rb'\r\n":                       "#!/bin/sh\nprintf 'a\rb'\n",
		"#!/bin/sh\recho a\r":                                  "#!/bin/sh\necho a\n",
		"#!/bin/sh\ncd a\r\n# it's\r\necho \"b\r\nc\"\r\nls\n": "#!/bin/sh\ncd a\n# it's\necho \"b\r\nc\"\nls\n",
		"ls\ncat <<'A'\r\na\r\nA\r\ncat <<-B\nb\r\nB\nls\r\n":  "ls\ncat <<'A'\na\nA\ncat <<-B\nb\r\nB\nls\n",
		"echo a\recho b\r":                                     "echo a\necho b\n",
		"\xff\xfel\x00s\x00\r\x00\n\x00":                       "ls\n",
	} {
		if got := string(asUnixScript([]byte(saved))); got != want {
			t.Errorf("%q became %q, not %q", saved, got, want)
		}
	}
}

func TestWhichSlurmLinesCount(t *testing.T) {
	for script, want := range map[string]string{
		"#SBATCH –gres=gpu:4\nls\n":                        " –gres=gpu:4",
		"#SBATCH -N 2\nls\n#SBATCH -N 3\n":                 " -N 2",
		"#SBATCH -N 2\nls\n#PBS -l select=1\n":             " -N 2",
		"set -e\n#SBATCH -N 2\nls\n#SBATCH -c 3\n":         " -N 2 -c 3",
		"#SBATCH -N 2\n#PBS -l select=2\n":                 "",
		"cat <<END | sbatch\n#SBATCH -N 2\nEND\n":          "",
		"text = \"\"\"\n#SBATCH -N 2\n\"\"\"\nrun(text)\n": "",
	} {
		if got := strings.Join(slurmOnly([]byte(script), defaultPrefix), ""); got != want {
			t.Errorf("of %q it reads %q", script, got)
		}
	}
}
