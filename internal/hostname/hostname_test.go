package hostname

import "testing"

func TestSame(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"gpu01", "GPU01"}: true, {"gpu01", "gpu01.example.org"}: true, {"GPU01.Example.org.", "gpu01.example.org"}: true,
		{"gpu01.a.org", "gpu01.b.org"}: false, {"gpu01", "gpu010"}: false, {"10.0.0.1", "10"}: false,
	} {
		a, b := pair[0], pair[1]
		if Same(a, b) != want || Same(b, a) != want || want && Key(a) != Key(b) {
			t.Errorf("%s and %s: want %t", a, b, want)
		}
	}
}
