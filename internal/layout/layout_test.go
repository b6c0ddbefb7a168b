package layout

import (
	"reflect"
	"strings"
	"testing"
)

const sample = `name = "site"
qmgr = """
create queue a
"""
[[hosts]]
names = "gpu[08-10]"
ncpus = 16
mem = "64gb"
gpus = 2
`

func TestNamedLayoutsLoad(t *testing.T) {
	for _, name := range Names() {
		if layout, err := Load(strings.ToUpper(name)); err != nil || len(layout.Hosts) == 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAFileFromWindowsReadsLikeACleanOne(t *testing.T) {
	clean, err := Parse([]byte(sample))
	if err != nil || !reflect.DeepEqual(clean.HostNames(), []string{"gpu08", "gpu09", "gpu10"}) {
		t.Fatalf("got %+v, %v", clean, err)
	}
	saved, err := Parse([]byte("\ufeff" + strings.ReplaceAll(sample, "\n", " \r\n")))
	if err != nil || !reflect.DeepEqual(saved.Hosts, clean.Hosts) || strings.TrimSpace(saved.Qmgr) != "create queue a" {
		t.Errorf("got %+v, %v", saved, err)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, test := range []struct{ right, wrong, want string }{
		{"ncpus", "npcus", "ncpus"},
		{"gpus = 2", `gpu_model = "A100"`, "has none"},
		{"64gb", "64 gigs", "mem"},
		{`"site"`, `"my site"`, "job id"},
		{"[08-10]", "[08-", "host names"},
		{"[08-10]", "[1-999999]", "100000"},
		{"ncpus = 16", `ncpus = "many"`, "line 7"},
		{"gpus = 2", "gpus = 2\n[[hosts]]\nnames = 'gpu09'\nncpus = 1\nmem = '1gb'", "gpu09 is in two"},
	} {
		_, err := Parse([]byte(strings.Replace(sample, test.right, test.wrong, 1)))
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", test.wrong, err, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, source []byte) {
		layout, err := Parse(source)
		if err != nil {
			return
		}
		for _, host := range layout.Hosts {
			if host.Name == "" || len(host.Vnodes) == 0 {
				t.Errorf("a host that can run nothing: %+v", host)
			}
		}
	})
}
