package manual

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference.md"
	want, err := Reference()
	if err == nil && os.Getenv("KERF_UPDATE") != "" {
		err = os.WriteFile(path, want, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	got, _ := os.ReadFile(path)
	if diff := cmp.Diff(string(got), string(want)); diff != "" {
		t.Errorf("run \"make docs\": docs/reference.md (-) differs from the tables (+):\n%s", diff)
	}
}

func TestEveryAttributeIsExplained(t *testing.T) {
	for _, section := range sections() {
		for _, entry := range section.Entries {
			if entry.Help == "" || entry.Facts[0] == "" {
				t.Errorf("%s: %s needs a type and a help text", section.Title, entry.Name)
			}
		}
	}
}
