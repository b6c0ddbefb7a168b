package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestContributingQuotesRealCode(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile("../../" + path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	excerpts := regexp.MustCompile("(?s)```\\w+ from=(\\S+)\n(.*?)```").FindAllStringSubmatch(read("CONTRIBUTING.md"), -1)
	if len(excerpts) == 0 {
		t.Fatal("CONTRIBUTING.md quotes no file")
	}
	for _, excerpt := range excerpts {
		if path, text := excerpt[1], excerpt[2]; !strings.Contains(squeeze(read(path)), squeeze(text)) {
			t.Errorf("CONTRIBUTING.md quotes this, which %s no longer has:\n%s", path, text)
		}
	}
}
