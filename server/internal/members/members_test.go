package members

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/internal/wire"
)

func (r *Registry) revoke(name string) {
	r.Apply(Change{Bar: []Revoked{{Host: Host{Name: name, Role: Mom, Key: "key of " + name}, Round: r.Round + 1}}})
}

func (r *Registry) join(name string) {
	r.Apply(Change{Join: &Host{Name: name, Role: Mom, Key: "key of " + name}})
}

func (r *Registry) mint(hash string, hosts ...string) {
	r.Apply(Change{Token: &Token{Hash: hash, Role: Mom, Hosts: hosts, Round: r.Round}})
}

func (r *Registry) beginChange() {
	next := Authority{Certificate: []byte(fmt.Sprint("CA ", len(r.Former)+1))}
	r.Apply(Change{Begin: &Succession{Authority: next, Former: append(slices.Clip(r.Former), r.Authority)}})
}

func TestAnOldTokenNeverGetsARevokedNameBack(t *testing.T) {
	var r Registry
	r.mint("image", "cn1", "CN1.a", "cn1.b", "cn2")
	r.join("cn1")
	r.revoke("cn1")
	r.join("Cn1.a")
	if _, barred := r.Bars("cn1", ""); barred || !slices.Equal(r.Tokens["image"].Hosts, []string{"cn2"}) {
		t.Errorf("got %+v", r)
	}
}

func TestRevocationsAreForgottenOnlyWhenNoTokenNeedsThem(t *testing.T) {
	var r Registry
	r.mint("ordinary")
	for i := range RevokedKept + 5 {
		r.revoke(fmt.Sprint("cn", i))
	}
	if _, barred := r.Bars("cn0", ""); !barred {
		t.Error("cn0 is forgotten while an older token can be used")
	}
	r.Apply(Change{DropTokens: []string{"ordinary"}})
	r.revoke("last")
	if _, barred := r.Bars("last", ""); !barred || len(r.Revoked) != RevokedKept {
		t.Errorf("%d are listed, and the last is barred: %t", len(r.Revoked), barred)
	}
}

func TestAChangeOfTheCA(t *testing.T) {
	var r Registry
	old := r.Authority.Hash()
	r.mint("ordinary")
	r.mint("old image", "cn1", "cn2")
	r.join("cn1")
	r.join("cn2")
	r.beginChange()
	r.mint("new image", "cn1", "cn2")
	before := r.Clone()
	r.Apply(Change{Moved: "cn1"})
	r.join("cn3")
	if !slices.Equal(r.Awaited(), []string{"cn2", "cn3"}) || !before.Awaits("cn1") || r.HasGivenUp(old) {
		t.Errorf("it waits for %v, and a clone for %v", r.Awaited(), before.Awaited())
	}
	if tokens := r.AwaitedTokens(0); len(tokens) != 1 || tokens[0].Hash != "old image" || len(r.Tokens) != 2 {
		t.Errorf("of the tokens %v it waits for %v", r.Tokens, tokens)
	}
	var stored Registry
	if err := wire.Decode(wire.Encode(r), &stored); err != nil || !reflect.DeepEqual(stored, r) {
		t.Errorf("%+v is stored as %+v, %v", r, stored, err)
	}

	// A host that is left out comes back with the image that was made during the change.
	r.Apply(Change{Bar: []Revoked{{Host: r.Hosts["cn2"], Round: r.Changeover.Round, LeftOut: true}}, Finish: true})
	revoked, _ := r.Bars("cn2", "")
	image := r.Tokens["new image"]
	if len(r.Tokens) != 1 || len(image.Hosts) != 2 || image.Round < revoked.Round || !r.HasGivenUp(old) || r.Role("cn2") != "" {
		t.Errorf("got %+v", r)
	}

	// A second change does not bring the first CA back.
	second := r.Authority.Hash()
	r.beginChange()
	if !r.HasGivenUp(old) || r.HasGivenUp(second) {
		t.Errorf("got %+v", r)
	}
}
