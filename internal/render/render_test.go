package render

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/attr"
)

var anyText = rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))

func TestJSONGivesBackAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		key, value := "k"+anyText.Draw(t, "key"), anyText.Draw(t, "value")
		listing := Listing{Format: Format{JSON: true}, Section: "Jobs"}
		buf := listing.Begin(nil, "head")
		for _, id := range []string{"1", "2"} {
			buf = listing.Append(buf, id, attr.List{{Name: "Variables", Key: key, Kind: attr.Entry, Text: value}})
		}
		var got struct {
			Jobs map[string]struct{ Variables map[string]string }
		}
		if buf = listing.End(buf); json.Unmarshal(buf, &got) != nil || !utf8.Valid(buf) {
			t.Fatalf("not JSON: %q", buf)
		}
		if back := got.Jobs["2"].Variables[string([]rune(key))]; back != string([]rune(value)) {
			t.Fatalf("%q came back as %q", value, back)
		}
	})
}

func TestFoldingLosesNothingAndAddsNoLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Repeat(anyText.Draw(t, "value")+",", rapid.IntRange(1, 30).Draw(t, "times"))
		folded := string(Block{Indent: "    ", Fold: true}.Append(nil, attr.List{{Name: "comment", Text: value}}))
		for line := range strings.Lines(folded) {
			if len(line) > lineWidth+1 || !utf8.ValidString(line) {
				t.Fatalf("bad line %q", line)
			}
		}
		whole := strings.TrimSuffix(strings.ReplaceAll(folded, "\n\t", ""), "\n")
		if whole != "    comment = "+Safe(value) || strings.ContainsFunc(whole, acts) {
			t.Fatalf("%q is folded as %q", value, folded)
		}
	})
}

func TestColumnsCutTextButNoNumber(t *testing.T) {
	if got, want := string(Columns{-5, 2, -4}.Append(nil, "žluťoučký", "1234", "a\n")), `žluť* 1234 a\n `; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
