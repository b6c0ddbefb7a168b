package selectspec

import (
	"fmt"
	"slices"
	"strings"
)

// Definition declares a resource.
type Definition struct {
	Name       string `cbor:"1,keyasint"`
	Type       Type   `cbor:"2,keyasint,omitempty"`
	PerChunk   bool   `cbor:"3,keyasint,omitempty"` // asked for in a select, not for the whole job
	Consumable bool   `cbor:"4,keyasint,omitempty"` // what one job holds, another cannot
	Help       string `cbor:"5,keyasint,omitempty"`
}

// AddsUp reports whether a job has the sum of what its chunks name of the resource.
func (d Definition) AddsUp() bool { return d.Consumable || d.Name == "mpiprocs" || d.Name == "vmem" }

// Catalogue is the resources that a cluster knows.
type Catalogue []Definition

// Builtin returns the resources that every cluster has.
func Builtin() Catalogue {
	return Catalogue{
		{"ncpus", Long, true, true, "Physical cores. A chunk with GPUs that names none gets those that go with its GPUs."},
		{"ngpus", Long, true, true, "GPUs or MIG instances. A chunk that names gpu_model or gpu_mem gets one unless it says."},
		{"mem", Bytes, true, true, "Memory. A chunk that names none gets its cores' share of the host's."},
		{"vmem", Bytes, true, false, "Memory and swap together. What the chunk's share of the host's swap does not cover, it holds as memory."},
		{"mpiprocs", Long, true, false, "Lines for the chunk in PBS_NODEFILE; 1 if unset."},
		{"ompthreads", Long, true, false, "OMP_NUM_THREADS and NCPUS; ncpus if unset."},
		{"gpu_model", String, true, false, "The GPU's model in any letter case, or several as A100|H100."},
		{"gpu_mem", Bytes, true, false, "The least memory of each GPU."},
		{"host", String, true, false, "The host to run on."},
		{"vnode", String, true, false, "The vnode to run on."},
		{"arch", String, true, false, "The host's architecture: linux."},
		{"select", String, false, false, "The job's chunks: [N:]resource=value[:...][+...]."},
		{"place", String, false, false, "How chunks are spread and shared."},
		{"nodes", String, false, false, "The old form of select: N[:ppn=M][:gpus=G][+...][#excl]."},
		{"procs", Long, false, false, "Torque's form of select=N:ncpus=1:mpiprocs=1."},
		{"nodect", Long, false, false, "The number of chunks. It is counted, not asked for."},
		{"walltime", Time, false, false, "How long the job may run."},
		{"min_walltime", Time, false, false, "With max_walltime: the shortest walltime that is of use to the job."},
		{"max_walltime", Time, false, false, "With min_walltime: the longest walltime that is of use to the job."},
		{"cput", Time, false, false, "CPU time of all the job's processes on a host."},
		{"pcput", Time, false, false, "CPU time of each process."},
		{"pmem", Bytes, false, false, "The data segment of each process."},
		{"pvmem", Bytes, false, false, "The address space of each process."},
		{"file", Bytes, false, false, "The largest file that the job may write."},
		{"nice", Long, false, false, "The niceness of the job's processes, from 0 to 19."},
		{"software", String, false, false, "A label for hooks and accounting."},
		{"gpu_ids", String, false, false, "The form of CUDA_VISIBLE_DEVICES: uuid or index."},
	}
}

// otherNames are what other batch systems call Kerf's resources.
var otherNames = map[string]string{
	"gpu": "ngpus", "gpus": "ngpus", "gres": "ngpus", "cpus": "ncpus", "cores": "ncpus", "ppn": "ncpus",
	"memory": "mem", "time": "walltime", "gpu_type": "gpu_model",
}

// Find returns the resource of that name, in any letter case.
func (c Catalogue) Find(name string) (Definition, error) {
	if i := slices.IndexFunc(c, func(def Definition) bool { return strings.EqualFold(def.Name, name) }); i >= 0 {
		return c[i], nil
	}
	names := make([]string, len(c))
	for i, def := range c {
		names[i] = def.Name
	}
	meant, isOther := otherNames[strings.ToLower(name)]
	if !isOther {
		meant = name
	}
	return Definition{}, fmt.Errorf("Unknown resource %s%s", quote(name), Suggest(meant, names)) //nolint:staticcheck // PBS's wording
}

// Resource is a named value.
type Resource struct {
	Name  string `cbor:"1,keyasint"`
	Value Value  `cbor:"2,keyasint"`
}

// Resources is a list in which no name repeats. Its methods never change it.
type Resources []Resource

// Get returns the value of a resource, and whether the list has it.
func (r Resources) Get(name string) (Value, bool) {
	for i := range r {
		if r[i].Name == name {
			return r[i].Value, true
		}
	}
	return Value{}, false
}

// Has reports whether the list names a resource.
func (r Resources) Has(name string) bool {
	_, has := r.Get(name)
	return has
}

// N returns the amount of a resource, or 0.
func (r Resources) N(name string) int64 {
	value, _ := r.Get(name)
	return value.N
}

// Text returns a resource's value as it is shown, or "".
func (r Resources) Text(name string) string {
	value, _ := r.Get(name)
	return value.String()
}

// With returns a list in which name has the value, in its old position or else last.
func (r Resources) With(name string, value Value) Resources {
	changed := append(make(Resources, 0, len(r)+1), r...)
	for i := range changed {
		if changed[i].Name == name {
			changed[i].Value = value
			return changed
		}
	}
	return append(changed, Resource{name, value})
}

// Without returns a list that lacks name.
func (r Resources) Without(name string) Resources {
	return slices.DeleteFunc(slices.Clone(r), func(resource Resource) bool { return resource.Name == name })
}

// WithDefaults returns a list that also has the defaults that r does not name.
func (r Resources) WithDefaults(defaults Resources) Resources {
	r = slices.Clip(r) // so that the first addition copies it
	for i, resource := range defaults {
		if !r.Has(resource.Name) {
			r = append(slices.Grow(r, len(defaults)-i), resource)
		}
	}
	return r
}

// Sorted returns the list in the order of its names.
func (r Resources) Sorted() Resources {
	sorted := append(Resources(nil), r...)
	slices.SortFunc(sorted, func(a, b Resource) int { return strings.Compare(a.Name, b.Name) })
	return sorted
}
