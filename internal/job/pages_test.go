package job

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/internal/wire"
)

func TestASetOfManyPagesBehavesLikeASortedList(t *testing.T) {
	const size = 40 * rangesPerPage
	random, all := rand.New(rand.NewPCG(2, 2)), Indices{span(0, size-1, 1)}
	set, list, mostPages := all.Set(), slices.Collect(all.From(0)), 0
	for len(list) > 0 {
		before, count := set, len(list)
		for range 50 {
			first := random.Int32N(size)
			gone := Indices{span(first, first+random.Int32N(1+random.Int32N(40)), 1+random.Int32N(7))}
			set, list = set.Minus(gone), slices.DeleteFunc(list, gone.Has)
		}
		if len(list) < size/10 {
			set, list = set.Minus(all), nil
		}
		var stored IndexSet
		if err := wire.Decode(wire.Encode(set), &stored); err != nil {
			t.Fatal(err)
		}
		index := random.Int32N(size)
		if !slices.Equal(slices.Collect(stored.Indices().From(0)), list) || set.Len() != len(list) || set.Has(index) != slices.Contains(list, index) {
			t.Fatalf("it is wrong with %d left", len(list))
		}
		if before.Indices().Len() != count {
			t.Fatal("an earlier set has changed")
		}
		mostPages = max(mostPages, len(set))
	}
	if mostPages < 4 || mostPages > size/rangesPerPage {
		t.Errorf("it had %d pages", mostPages)
	}
}

func TestDependenciesOfManyPagesBehaveLikeAList(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	anyDependency := func() Dependency {
		return Dependency{Kind: dependencyKinds[random.IntN(2)], Job: ID{Seq: random.Uint64N(400), Index: Single}}
	}
	var paged Dependencies
	var list []Dependency
	for step := 0; step < 1000 || len(list) > 0; step++ {
		before, listBefore := paged, slices.Clone(list)
		if step < 1000 && step%4 != 3 {
			added := anyDependency()
			paged, list = paged.With(added), append(list, added)
		} else {
			gone := list[random.IntN(len(list))]
			at := slices.Index(list, gone)
			paged, list = paged.Replace(gone), slices.Delete(list, at, at+1)
		}
		id := anyDependency().Job
		naming := slices.DeleteFunc(slices.Clone(list), func(d Dependency) bool { return d.Job != id })
		if !slices.Equal(slices.Collect(paged.All), list) || paged.Len() != len(list) || !slices.Equal(paged.On(id), naming) {
			t.Fatalf("it is wrong at step %d", step)
		}
		if !slices.Equal(slices.Collect(before.All), listBefore) {
			t.Fatalf("step %d has changed an earlier list", step)
		}
	}
}
