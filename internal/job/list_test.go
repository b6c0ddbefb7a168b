package job

import (
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/wire"
)

func anyList() *rapid.Generator[List] {
	text, number := rapid.SampledFrom([]string{"", "a", "b\xff", "a longer text"}), rapid.Int64()
	specs := rapid.SampledFrom([]*Spec{{User: "alice"}, {User: "bob", Command: []string{"true"}}})
	one := rapid.Custom(func(t *rapid.T) *Job {
		s, n := func() string { return text.Draw(t, "text") }, func() int64 { return number.Draw(t, "number") }
		j := &Job{
			ID: ID{Seq: uint64(n()), Index: int32(n())}, Spec: specs.Draw(t, "spec"), State: State(n()), Holds: Holds(n()),
			Name: s(), Queue: s(), Output: s(), Error: s(), Arguments: s(), Script: Digest(s()), Env: Digest(s()), Comment: s(),
			Created: n(), Modified: n(), Eligible: n(),
		}
		if rapid.Bool().Draw(t, "ran") {
			j.Run, j.RunCount, j.Shown = &Run{ExecHost: s()}, int32(n()), &Shown{EstimatedStart: n()}
		}
		return j
	})
	return rapid.Map(rapid.SliceOfN(one, 1, 6), func(jobs []*Job) List { return jobs })
}

func TestListKeepsEveryField(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent, got := anyList().Draw(t, "list"), List{}
		if err := wire.Decode(wire.Encode(sent), &got); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(sent, got, cmpopts.IgnoreUnexported(ID{})); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestDamagedListGivesAnErrorOrWholeJobs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, got := wire.Encode(anyList().Draw(t, "list")), List{}
		data[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "byte")
		if wire.Decode(data, &got) != nil {
			return
		}
		for _, j := range got {
			if j == nil || j.Spec == nil {
				t.Fatalf("a job is %+v", j)
			}
		}
	})
}

func TestSharedAndJobReadEachOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sent := anyList().Draw(t, "list")[0]
		var asJob, asShared Job
		if err := errors.Join(wire.Decode(wire.Encode((*Shared)(sent)), &asJob), wire.Decode(wire.Encode(sent), (*Shared)(&asShared))); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(List{sent, sent}, List{&asJob, &asShared}, cmpopts.IgnoreUnexported(ID{})); diff != "" {
			t.Fatal(diff)
		}
	})
}
