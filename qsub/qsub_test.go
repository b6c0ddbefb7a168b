package qsub

import (
	"maps"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/typed"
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
	if _, err := variables([]string{"BIG=" + strings.Repeat("x", job.MaxEnvironment)}, true, "", "/"); err == nil {
		t.Error("an environment over the limit is accepted")
	}
}

func TestAnOuterJobsOriginIsReplaced(t *testing.T) {
	got, err := variables([]string{"PBS_O_WORKDIR=/outer", "PBS_O_LANG=C", "PATH=/bin"}, true, "PBS_O_PATH=/mine", "/inner")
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
		got, err := readHeader(typed.Clean([]byte("\ufeff"+strings.ReplaceAll(script, "\n", "\r\n"))), "#PBS", flags)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(header{}, directive{})); diff != "" || (err == nil) != (wantErr == nil) {
			t.Fatal(diff, err, wantErr)
		}
	})
}
