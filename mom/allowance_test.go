package mom

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/cgroup"
	"github.com/kerf-hpc/kerf/internal/gpu/gputest"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

const gb = 1 << 30

func (o *order) selecting(text string) *order {
	o.Spec.Select = must(selectspec.Parse(text, selectspec.Builtin()))
	return o
}

func (o *order) placing(text string) *order {
	o.Spec.Place = must(selectspec.ParsePlace(text, selectspec.Builtin()))
	return o
}

// given replaces what the job's first chunk was given.
func (o *order) given(parts ...vnode.Slice) *order {
	o.Run.Placement[0].Slices = parts
	return o
}

// limit reads a file of the running job's cgroup, by its names in v1 and v2.
func (o *order) limit(controller cgroup.Controller, v1, v2 string) string {
	group, file := o.mom.groupFor(o.id), v1
	if group.V2 {
		file = v2
	}
	return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(group.Dirs[controller], file)))))
}

func (o *order) memoryLimit() string {
	return o.limit(cgroup.Memory, "memory.limit_in_bytes", "memory.max")
}

func needTwoCores(s *site) {
	if vnode.SizeOf(s.heard().host.Vnodes).CPUs < 2 {
		s.t.Skip("needs two cores")
	}
}

func TestAllowances(t *testing.T) {
	host := must(vnode.Emulate("n", vnode.Shape{CPUs: 8, GPUs: 2, Mem: 64 * gb}))
	for _, c := range []struct {
		chunks, place   string
		given, hostSwap int64 // for each chunk, and of the host
		want            allowance
	}{
		{"1", "free", 8, 16, allowance{8, 0}},
		{"1:mem=8gb:vmem=9gb", "free", 8, 16, allowance{8, 1}},
		{"1:mem=8gb:vmem=1pb", "free", 8, 16, allowance{8, 2}},
		{"1:mem=8gb:vmem=9gb", "free", 8, 0, allowance{8, 0}},
		{"1:vmem=3gb", "free", 8, 16, allowance{3, 0}},
		{"2:mem=8gb:vmem=9gb", "free", 8, 16, allowance{16, 2}},
		{"1:mem=8gb:vmem=9gb+1", "free", 8, 16, allowance{16, 1}},
		{"1:ncpus=0:mem=0", "free", 0, 16, allowance{8, 0}},
		{"1", "excl", 8, 16, allowance{32, 0}},
		{"1:vmem=3gb", "excl", 3, 16, allowance{32, 0}},
		{"1:vmem=36gb", "excl", 30, 16, allowance{32, 4}},
		{"2", "exclhost", 8, 16, allowance{64, 0}},
	} {
		host.Swap = c.hostSwap * gb
		o := &order{Job: job.Job{Spec: &job.Spec{}, Run: &job.Run{}}}
		for term, chunks := range o.selecting(c.chunks).placing(c.place).Spec.Select {
			for range chunks.Count {
				o.Run.Placement = append(o.Run.Placement, vnode.Chunk{Host: "n", Term: term, Slices: []vnode.Slice{{Mem: c.given * gb}}})
			}
		}
		r := &run{m: &MOM{host: host}, record: record{Launch: wire.Pack(momapi.Launch{Job: o.Job})}}
		must(0, r.unpack())
		equal(t, fmt.Sprint(c), r.allowance(), allowance{c.want.memory * gb, c.want.swap * gb})
	}
}

func TestAnExclusiveJobHasTheCoresAndMemoryThatItKeepsFromOthers(t *testing.T) {
	needRoot(t)
	s := machine(t, "count=2")
	needTwoCores(s)
	ofVnode := s.mom.cores.ofVnode
	for place, want := range map[string]struct {
		cores  []int
		memory int64
	}{
		"shared":   {ofVnode[1][:1], 200 << 20},
		"excl":     {ofVnode[1], s.heard().host.Vnodes[1].Mem},
		"exclhost": {slices.Concat(ofVnode...), vnode.SizeOf(s.heard().host.Vnodes).Mem},
	} {
		script := countCPUs + `; echo $NCPUS $CUDA_VISIBLE_DEVICES; sleep 600`
		o := s.job(script).placing(place).given(vnode.Slice{Vnode: 1, CPUs: 1, GPUs: 1, Mem: 200 << 20}).start().says("GPU")
		equal(t, place, o.output(), fmt.Sprint(len(s.mom.cores.cpus(want.cores)), "\n1 ", gputest.UUID(1)))
		equal(t, place+" memory", o.memoryLimit(), fmt.Sprint(want.memory&^int64(os.Getpagesize()-1)))
		share := max(abilities().processes/2*int64(len(want.cores))/int64(vnode.SizeOf(s.heard().host.Vnodes).CPUs), 2048)
		equal(t, place+" processes", o.limit(cgroup.PIDs, "pids.max", "pids.max"), fmt.Sprint(share))
		o.delete(0).ended()
	}
	s.job(s.fenceScript(2)).placing("exclhost").prints("--")
}

func TestWithoutCgroupsAnExclusiveJobHasItsHostsCoresAndMemory(t *testing.T) {
	full := abilities
	t.Cleanup(func() { abilities = full })
	abilities = func() powers { return powers{} }
	s := machine(t)
	needTwoCores(s)
	o := s.job("").placing("exclhost")
	l := &launch{run: s.mom.newRun(o.want)}
	l.Launch = wire.Pack(momapi.Launch{Job: o.Job})
	must(0, l.unpack())
	must(0, l.takeResources())
	equal(t, "the memory that is watched", l.limits().Memory, s.heard().host.Vnodes[0].Mem)
	equal(t, "the affinity", fmt.Sprint(l.shepherdsWant().CPUs), fmt.Sprint(allowedCPUs()))
}

// countCPUs prints how many hardware threads a process may run on.
const countCPUs = "env -u OMP_NUM_THREADS nproc"

func TestJobsWithoutCoresShareTheLeastUsed(t *testing.T) {
	s := machine(t)
	needTwoCores(s)
	const script = showCPUs + "; " + countCPUs + "; echo up; sleep 600"
	usual := s.job(script).start().says("up")
	for _, parts := range [][]vnode.Slice{{{}}, nil} {
		o := s.job(script).given(parts...).start().says("up")
		equal(t, "the same core as the first job", o.output() == usual.output(), false)
		equal(t, "threads", strings.Fields(o.output())[2], fmt.Sprint(len(s.mom.cores.cores[1].CPUs)))
		o.delete(0).ended()
	}
}

func TestARunThatWasLeftWithoutCoresGetsOne(t *testing.T) {
	needRoot(t)
	s := machine(t)
	needTwoCores(s)
	o := s.job("sleep 600").given(vnode.Slice{}).start()
	o.running()
	one := o.run(countCPUs)
	s.stop()
	r := s.mom.runs[o.id]
	r.Cores = nil
	r.save()
	must(0, r.Group.LimitCPUs(allowedCPUs()))
	s.up()
	equal(t, "threads after a restart", o.run(countCPUs+" # again"), one)
	o.pause(true)
	o.pause(false)
	equal(t, "threads after a suspension", o.run(countCPUs), one)
}

func TestNCPUSIsWhatTheChunkWasGiven(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	for chunk, want := range map[string]string{"1:ngpus=2": "7 7", "1:ngpus=2:ompthreads=2": "2 2", "1:ngpus=2:ompthreads=0": "1 1"} {
		o := s.job("echo $NCPUS $OMP_NUM_THREADS").selecting(chunk)
		o.given(vnode.Slice{CPUs: 4, GPUs: 1}, vnode.Slice{Vnode: 1, CPUs: 3, GPUs: 1}).prints(want)
	}
	s.job("echo $NCPUS").selecting("1:ncpus=0").given(vnode.Slice{}).prints("1")
}

func TestMemoryAndSwapAreLimitedApart(t *testing.T) {
	needRoot(t)
	usual := installedMemory
	t.Cleanup(func() { installedMemory = usual })
	installedMemory = func() (memory, swap int64) { return gb, gb / 2 }
	s := machine(t)
	equal(t, "the host's swap", s.heard().host.Swap, gb/2)
	// The host offers 992 MiB of memory, so a job with a 16th of that may have 32 MiB of swap.
	const memory = 62 << 20
	for chunk, swap := range map[string]int64{"1": 0, "1:vmem=70mb": 8 << 20, "1:vmem=1pb": 32 << 20} {
		o := s.job("sleep 600").selecting(chunk).given(vnode.Slice{CPUs: 1, Mem: memory}).start()
		o.running()
		equal(t, chunk+" memory", o.memoryLimit(), fmt.Sprint(memory))
		if abilities().groups.V2 {
			equal(t, chunk+" swap", o.limit(cgroup.Memory, "", "memory.swap.max"), fmt.Sprint(swap))
			continue
		}
		equal(t, chunk+" with swap", o.limit(cgroup.Memory, "memory.memsw.limit_in_bytes", ""), fmt.Sprint(memory+swap))
		equal(t, chunk+" is never swapped out", o.limit(cgroup.Memory, "memory.swappiness", "") == "0", swap == 0)
	}
	equal(t, "an emulated host's swap", emulated(t).host.Swap, 0)
}

func TestAHostsSwapIsWithinItsDaemonsMemoryLimits(t *testing.T) {
	needRoot(t)
	daemon := abilities().groups.Child(fmt.Sprint("kerf-test.", os.Getpid())).Only(cgroup.Freezer, cgroup.Memory)
	must(0, daemon.Create())
	defer daemon.Destroy(patience) //nolint:errcheck // it is empty
	full := abilities
	defer func() { abilities = full }()
	m := &MOM{log: slog.New(slog.DiscardHandler)}
	abilities = func() powers { return powers{groups: daemon} }
	for _, limit := range []int64{gb / 4, 0} {
		must(0, daemon.LimitMemory(gb, limit))
		equal(t, "swap", m.usableSwap(gb, 8*gb), limit)
	}
	abilities = func() powers { return powers{} }
	equal(t, "swap without cgroups", m.usableSwap(gb, 8*gb), 0)
}
