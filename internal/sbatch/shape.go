package sbatch

import (
	"strconv"
	"strings"

	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// shape is the options about hosts, cores, GPUs and memory. An amount that was not given is 0.
type shape struct {
	nodes                                   int64
	hosts                                   []string
	wholeHosts                              bool
	tasks, tasksPerNode, tasksPerGPU        int64
	coresPerTask, coresPerGPU, leastCores   int64
	gpus, gpusPerNode, gpusPerTask          int64
	model                                   string
	bytesPerNode, bytesPerCore, bytesPerGPU int64
}

func (t *translator) readShape() shape {
	s := shape{
		nodes: t.nodes(), hosts: t.hosts(),
		tasks: t.count("ntasks"), tasksPerNode: t.count("ntasks-per-node"), tasksPerGPU: t.count("ntasks-per-gpu"),
		coresPerTask: t.count("cpus-per-task"), coresPerGPU: t.count("cpus-per-gpu"), leastCores: t.count("mincpus"),
	}
	s.gpus = t.gpus("gpus", &s.model)
	s.gpusPerTask = t.gpus("gpus-per-task", &s.model)
	s.gpusPerNode = max(t.gpus("gpus-per-node", &s.model), t.gpus("gres", &s.model))

	memory, _ := t.peek("mem")
	asksAllMemory := strings.TrimRight(memory.value, "KMGTBkmgtb") == "0"
	s.bytesPerNode, s.bytesPerCore, s.bytesPerGPU = t.bytes("mem"), t.bytes("mem-per-cpu"), t.bytes("mem-per-gpu")

	exclusive, isExclusive := t.take("exclusive")
	if exclusive.value != "" {
		t.lacks(exclusive, "place=exclhost keeps out every other job")
	}
	s.wholeHosts = asksAllMemory || isExclusive && exclusive.value == ""
	return s
}

func parseCount(text string) (int64, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	return n, err == nil && n >= 0 && n <= selectspec.MaxChunks
}

func (t *translator) count(name string) int64 {
	o, given := t.take(name)
	n, valid := parseCount(o.value)
	if given && !valid {
		t.unreadable(o)
		return 0
	}
	return n
}

// nodes reads LEAST[-MOST].
func (t *translator) nodes() int64 {
	o, given := t.take("nodes")
	least, most, isRange := strings.Cut(o.value, "-")
	n, valid := parseCount(least)
	switch {
	case given && !valid:
		t.unreadable(o)
		return 0
	case isRange && most != least:
		t.lacks(o, "the select takes the least number")
	}
	return n
}

func (t *translator) hosts() []string {
	o, given := t.take("nodelist")
	if !given {
		return nil
	}
	hosts, err := vnode.ExpandNames(o.value)
	if err != nil {
		t.lacks(o, "give each chunk its host=NAME")
	}
	return hosts
}

// bytes reads a size, which without a unit is in megabytes.
func (t *translator) bytes(name string) int64 {
	o, given := t.take(name)
	if !given {
		return 0
	}
	text := o.value
	if strings.Trim(text, "0123456789") == "" {
		text += "mb"
	}
	size, err := selectspec.ParseSize(text)
	if err != nil {
		t.unreadable(o)
	}
	return size.Bytes
}

// gpus reads a list of [MODEL:]COUNT, or for gres of NAME[:MODEL][:COUNT]. A chunk has GPUs of one model.
func (t *translator) gpus(name string, model *string) (count int64) {
	o, given := t.take(name)
	if !given || strings.EqualFold(o.value, "none") {
		return 0
	}
	for item := range strings.SplitSeq(o.value, ",") {
		fields := strings.Split(item, ":")
		if name == "gres" {
			if strings.TrimPrefix(fields[0], "gres/") != "gpu" {
				t.lacks(o.with(item), "a site's own resource goes in the select")
				continue
			}
			fields = fields[1:]
		}
		n, itsModel, valid := readGPUs(fields)
		switch {
		case !valid:
			t.unreadable(o.with(item))
		case count > 0:
			t.lacks(o.with(item), "give each model a chunk of its own, joined with +")
		case itsModel != "":
			count, *model = n, itsModel
		default:
			count = n
		}
	}
	return count
}

// readGPUs reads [MODEL][COUNT].
func readGPUs(fields []string) (count int64, model string, valid bool) {
	switch len(fields) {
	case 0:
		return 1, "", true
	case 1:
		if n, isCount := parseCount(fields[0]); isCount {
			return n, "", true
		}
		return 1, fields[0], fields[0] != "" && !strings.ContainsAny(fields[0][:1], "-$=")
	case 2:
		n, isCount := parseCount(fields[1])
		return n, fields[0], isCount
	}
	return 0, "", false
}
