package username

import "testing"

func TestFits(t *testing.T) {
	for _, c := range []struct {
		typed, name string
		want        bool
	}{
		{"ann", "ann", true}, {"ann@LOGIN1.example.org", "ann", true}, {"ann@*", "ann", true}, {"*@login1", "ann", true}, {"ann@login2", "ann", false},
		{"ann@ad.example.com", "ann@ad.example.com", true}, {"ann@ad.example.com@login1", "ann@ad.example.com", true},
		{"*@ad.example.com", "ann@ad.example.com", true}, {"ann@ad.example.com", "ann", false}, {"ann", "ann@ad.example.com", false},
		{"ann@*", "ann@ad.example.com", false}, {`AD\ann`, `AD\ann`, true}, {"ann", `AD\ann`, false}, {"20231234", "20231234", true},
	} {
		if Fits(c.typed, c.name, "login1") != c.want {
			t.Errorf("%s for %s on login1: want %t", c.typed, c.name, c.want)
		}
	}
}
