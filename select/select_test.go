package selectspec

import (
	"errors"
	"flag"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func init() {
	testing.Init()
	_ = flag.Set("rapid.seed", "1")
}

func TestSelectIsTidied(t *testing.T) {
	for typed, want := range map[string]string{
		"2":                          "2",
		"ncpus=4":                    "1:ncpus=4",
		"1:NCPUS=4:Mem=2GB":          "1:ncpus=4:mem=2gb",
		"2:ngpus=4+1:ncpus=8":        "2:ngpus=4+1:ncpus=8",
		"1:gpu_model=A100|H100":      "1:gpu_model=A100|H100",
		"1:vnode=acn01[3]:mem=1.5gb": "1:vnode=acn01[3]:mem=1536mb",
	} {
		if got, err := Parse(typed, Builtin()); err != nil || got.String() != want {
			t.Errorf("%s: got %s, %v; want %s", typed, got, err, want)
		}
	}
}

func TestAnErrorPointsAtItsWord(t *testing.T) {
	for _, c := range []struct{ typed, word, hint string }{
		{"1:ncpu=4", "ncpu", "did you mean ncpus?"},
		{"1:ncpus=2+1:gpus=1", "gpus", "did you mean ngpus?"},
		{"1:ncpus=four", "four", ""},
		{"1:walltime=10", "walltime", ""},
		{"0:ncpus=1", "0", ""},
	} {
		_, err := Parse(c.typed, Builtin())
		syntax, ok := errors.AsType[*SyntaxError](err)
		if !ok || !strings.Contains(syntax.Word, c.word) || !strings.HasPrefix(c.typed[syntax.Offset:], syntax.Word) || !strings.Contains(err.Error(), c.hint) {
			t.Errorf("%s: got %#v; want an error at %q that says %q", c.typed, err, c.word, c.hint)
		}
	}
}

func TestTooManyChunksAreRefused(t *testing.T) {
	if _, err := Parse("100000", Builtin()); err != nil {
		t.Error(err)
	}
	for _, typed := range []string{"100001", "60000+60000", strings.Repeat("1+", MaxTerms) + "1", "99999999999999999999"} {
		if _, err := Parse(typed, Builtin()); err == nil {
			t.Errorf("%.40s was accepted", typed)
		}
	}
}

func TestTotalsUseTheSmallestUnit(t *testing.T) {
	chunks, _ := Parse("2:ncpus=2:mem=1gb+1:ncpus=8:mem=512mb:gpu_model=A100", Builtin())
	totals, err := chunks.Totals(Builtin())
	if err != nil || totals.Text("mem") != "2560mb" || totals.N("ncpus") != 12 || totals.Has("gpu_model") {
		t.Errorf("got %v, %v", totals, err)
	}
	huge, _ := Parse("100000:mem=4000pb", Builtin())
	if _, err := huge.Totals(Builtin()); err == nil {
		t.Error("a total that overflows was accepted")
	}
}

func TestSizesAndDurations(t *testing.T) {
	for typed, want := range map[string]int64{"10": 10, "1kb": 1024, "2W": 16, "1kw": 8192, "1 GB": 1 << 30, "1GiB": 1 << 30, "0.5mb": 1 << 19, "-1": -1, "gb": -1, "9000pb": -1} {
		if got, err := ParseSize(typed); (err != nil) != (want < 0) || err == nil && got.Bytes != want {
			t.Errorf("size %s: got %d, %v; want %d", typed, got.Bytes, err, want)
		}
	}
	for typed, want := range map[string]Duration{"90": 90, "90:00": 5400, "1:2:3": 3723, "10.5": 11, "1-00:00:00": 86400, "1h30m": 5400, "1::00": -1, ":30": -1, "1.5:00": -1} {
		if got, err := ParseDuration(typed); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("duration %s: got %d, %v; want %d", typed, got, err, want)
		}
	}
}

func TestPlacePartsComeInAnyOrderButOnce(t *testing.T) {
	if got, err := ParsePlace("EXCL:group=host:scatter", Builtin()); err != nil || got != (Place{Scatter, Excl, "host"}) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, typed := range []string{"pack:scatter", "excl:exclhost", "scatter:", "group=", "group=nosuch", "spread"} {
		if _, err := ParsePlace(typed, Builtin()); err == nil {
			t.Errorf("%s was accepted", typed)
		}
	}
}

var terms = rapid.Custom(func(t *rapid.T) Term {
	term := Term{Count: rapid.IntRange(1, 1000).Draw(t, "count")}
	for _, name := range rapid.SliceOfDistinct(rapid.SampledFrom([]string{"ncpus", "ngpus", "mem", "gpu_mem", "host"}), rapid.ID).Draw(t, "names") {
		value := Count(rapid.Int64Range(0, 1<<20).Draw(t, name))
		switch name {
		case "mem", "gpu_mem":
			value = SizeOf((value.N + 1) << rapid.IntRange(0, 40).Draw(t, "shift")).Value()
		case "host":
			value = Label(rapid.StringMatching(`[a-z][a-z0-9.-]{0,12}`).Draw(t, "label"))
		}
		term.Resources = term.Resources.With(name, value)
	}
	return term
})

func TestWhatIsPrintedReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		chunks := Select(rapid.SliceOfN(terms, 1, 5).Draw(t, "select"))
		if got, err := Parse(chunks.String(), Builtin()); err != nil || !cmp.Equal(got, chunks) {
			t.Errorf("%s came back as %s, %v", chunks, got, err)
		}
		place := Place{Arrangement(rapid.IntRange(1, 4).Draw(t, "arrangement")), Sharing(rapid.IntRange(0, 3).Draw(t, "sharing")), rapid.SampledFrom([]string{"", "host"}).Draw(t, "group")}
		if got, err := ParsePlace(place.String(), Builtin()); err != nil || got != place {
			t.Errorf("%s came back as %s, %v", place, got, err)
		}
		duration := Duration(rapid.Int64Range(0, int64(MaxDuration)).Draw(t, "duration"))
		if got, err := ParseDuration(duration.String()); err != nil || got != duration {
			t.Errorf("%s came back as %s, %v", duration, got, err)
		}
	})
}

// readsBack fails if a parser panics, or accepts a text whose printed form it reads differently.
func readsBack(t interface{ Errorf(string, ...any) }, text string) {
	if chunks, err := Parse(text, Builtin()); err == nil {
		if again, err := Parse(chunks.String(), Builtin()); err != nil || again.String() != chunks.String() {
			t.Errorf("%q is printed as %q, which gives %q, %v", text, chunks, again, err)
		}
	}
	if size, err := ParseSize(text); err == nil {
		if again, err := ParseSize(size.String()); err != nil || again.Bytes != size.Bytes {
			t.Errorf("%q is printed as %q, which gives %v, %v", text, size, again, err)
		}
	}
	if duration, err := ParseDuration(text); err == nil && (duration < 0 || duration > MaxDuration) {
		t.Errorf("%q gives %d seconds", text, duration)
	}
	_, _ = ParsePlace(text, Builtin())
}

func TestNoInputPanics(t *testing.T) {
	words := rapid.SampledFrom([]string{"1", "0", "9999999999", ":", "+", "=", "ncpus=", "mem=", "host=", "gb", ".", "-", " ", `"`, "'", "h", "é", "\x00", "group="})
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			readsBack(t, strings.Join(rapid.SliceOfN(words, 0, 8).Draw(t, "words"), ""))
		}
	})
}

func FuzzParsers(f *testing.F) {
	for _, seed := range []string{"2:ncpus=4:mem=1.5gb+host='a b'", "scatter:excl", "1-02:03:04.5", "12kw"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { readsBack(t, text) })
}
