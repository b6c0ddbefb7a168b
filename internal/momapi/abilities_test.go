package momapi

import (
	"math/bits"
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

func TestOnlyJobsThatAnOldHostWouldRunWronglyNeedAnAbility(t *testing.T) {
	command := []string{"hostname"}
	for name, c := range map[string]struct {
		spec      job.Spec
		killDelay int64
		want      Abilities
	}{
		"a script":             {job.Spec{}, 10, 0},
		"a script with -S":     {job.Spec{Shell: "/bin/zsh"}, 10, 0},
		"a command":            {job.Spec{Command: command}, 10, 0},
		"an interactive one":   {job.Spec{Shell: "/bin/zsh", Command: command, Terminal: &job.Terminal{}}, 10, 0},
		"a command with -S":    {job.Spec{Shell: "/bin/zsh", Command: command}, 10, CommandInShell},
		"warnings and no wait": {job.Spec{Warnings: []string{"w"}}, 0, PrintWarnings | KillAtOnce},
	} {
		if got := Needs(&c.spec, c.killDelay); got != c.want || !AllAbilities.Has(got) {
			t.Errorf("%s needs %q, want %q", name, got, c.want)
		}
	}
	if len(abilityNames) != bits.OnesCount64(uint64(AllAbilities)) {
		t.Error("an ability has no name")
	}
}

func TestSpellOutGivesWhatAnOldHostCannotWorkOut(t *testing.T) {
	gpu := selectspec.Resources{}.With("ngpus", selectspec.Count(1))
	chunk := func(term, cores int) vnode.Chunk {
		return vnode.Chunk{Host: "n", Term: term, Slices: []vnode.Slice{{CPUs: cores}}}
	}
	j := job.Job{
		ID: job.ID{Seq: 7, Index: 3}, Name: "train", Output: "/o/${PBS_JOBNAME}.${PBS_JOBID}",
		Spec: &job.Spec{Server: "head", Select: selectspec.Select{
			{Count: 3, Resources: gpu}, {Count: 1, Resources: gpu.With("ncpus", selectspec.Count(2))},
		}},
		Run: &job.Run{Placement: vnode.Placement{chunk(0, 16), chunk(0, 8), chunk(0, 16), chunk(1, 2)}},
	}
	spelt := SpellOut(j)
	var cores []int64
	for _, chunk := range spelt.Run.Placement {
		cores = append(cores, spelt.Spec.Select[chunk.Term].Resources.N("ncpus"))
	}
	if !slices.Equal(cores, []int64{16, 8, 16, 2}) {
		t.Errorf("the chunks have the ncpus %v", cores)
	}
	if spelt.Output != "/o/train.7[3].head" || spelt.Error != "" || !slices.Equal(spelt.Shown.Variables, []string{"PBS_ARRAYID=3"}) {
		t.Errorf("got %q, %q and %q", spelt.Output, spelt.Error, spelt.Shown.Variables)
	}
	if j.Spec.Select[0].Resources.Has("ncpus") || j.Run.Placement[1].Term != 0 {
		t.Error("the job itself was changed")
	}
}
