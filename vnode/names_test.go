package vnode

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestExpandNames(t *testing.T) {
	for list, want := range map[string]string{
		"cn[1-3,6],fat1":       "cn1 cn2 cn3 cn6 fat1",
		" a[08 - 10] , a09,":   "a08 a09 a10",
		"r[1-2]n[1-2].ib":      "r1n1.ib r1n2.ib r2n1.ib r2n2.ib",
		"cn[3-1]":              "runs backwards",
		"cn[1-":                "lacks its ]",
		"cn[a]":                "neither a number nor a range",
		"a/b":                  "may hold only",
		"":                     "there is none",
		"a[1-1000]b[1-999999]": "more than 100000",
	} {
		names, err := ExpandNames(list)
		if got := strings.Join(names, " "); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave %q, %v; want %q", list, got, err, want)
		}
	}
}

func TestCompressedNamesExpandToTheSameSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching(`[ab][0189]{0,3}(x[12]?)?`), 1, 30, rapid.ID).Draw(t, "names")
		got, err := ExpandNames(CompressNames(names))
		if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(names))) {
			t.Fatalf("%q gave %v, %v", CompressNames(names), got, err)
		}
	})
}
