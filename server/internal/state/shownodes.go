package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/version"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

const hostsPerPage = 64

// load is what runs on one vnode.
type load struct {
	vnode.Slice
	jobs      []string             // JOB/CORE for each core in use
	custom    selectspec.Resources // the site's own consumables, on a chunk's first vnode
	exclusive bool
}

func (s *State) loads(h *Host) []load {
	loads := make([]load, len(h.Hardware.Vnodes))
	for _, j := range s.RunsOn(h.Hardware.Name) {
		id := j.ID.On(s.name)
		for _, chunk := range j.Run.Placement {
			if chunk.Host != h.Hardware.Name {
				continue
			}
			for _, slice := range chunk.Slices {
				if j.Run.Paused {
					slice.CPUs = 0 // it keeps its memory and GPUs
				}
				loads[slice.Vnode].add(id, slice, j.Spec.Place.Sharing >= selectspec.Excl)
			}
			for _, resource := range j.Spec.Select[chunk.Term].Resources {
				if def := s.config.Resources[resource.Name]; def != nil && def.Consumable && len(chunk.Slices) > 0 {
					first := &loads[chunk.Slices[0].Vnode]
					first.custom = plus(first.custom, resource)
				}
			}
		}
		for i := range loads {
			loads[i].exclusive = loads[i].exclusive || j.Spec.Place.Sharing == selectspec.ExclHost
		}
	}
	return loads
}

func (l *load) add(id string, slice vnode.Slice, exclusive bool) {
	for core := range max(slice.CPUs, 1) {
		if entry := id + "/" + strconv.Itoa(l.CPUs+core); len(l.jobs) == 0 || l.jobs[len(l.jobs)-1] != entry {
			l.jobs = append(l.jobs, entry)
		}
	}
	l.CPUs, l.GPUs, l.Mem, l.exclusive = l.CPUs+slice.CPUs, l.GPUs+slice.GPUs, l.Mem+slice.Mem, l.exclusive || exclusive
}

func (s *State) listNodes(page *api.ObjectPage, query api.ObjectQuery) {
	names := s.NodeNames(query.Names)
	if len(names) == 0 {
		names = slices.Sorted(maps.Keys(s.hosts))
		from, _ := slices.BinarySearch(names, query.Cursor)
		if names = names[from:]; len(names) > hostsPerPage {
			names, page.Cursor = names[:hostsPerPage], names[hostsPerPage]
		}
	}
	for _, name := range names {
		h, index, err := s.Locate(name)
		switch {
		case err != nil:
			page.Errors = append(page.Errors, api.AsError(err))
		case query.Settable:
			page.Records = append(page.Records, h.settable(index)...)
		case index == momapi.WholeHost && query.Object == api.Node:
			page.Records = append(page.Records, attr.Record{Name: h.Hardware.Name, Attrs: showVnodes(h, h.Hardware.Name, 0, s.loads(h))})
		default:
			loads := s.loads(h)
			for i := range loads {
				if name := h.Hardware.Vnodes[i].Name; index == i || index == momapi.WholeHost {
					page.Records = append(page.Records, attr.Record{Name: name, Attrs: showVnodes(h, name, i, loads[i:i+1])})
				}
			}
		}
	}
}

func (h *Host) settable(index int) (records []attr.Record) {
	if index == momapi.WholeHost {
		records = append(records, attr.Record{Name: h.Hardware.Name, Attrs: config.NodeAttributes.Show(&h.Node, nil)})
	}
	for i, v := range h.Hardware.Vnodes {
		own := h.Vnodes[i]
		if attrs := config.NodeAttributes.Show(&own, nil); index == i || index == momapi.WholeHost && len(attrs) > 0 {
			records = append(records, attr.Record{Name: v.Name, Attrs: attrs})
		}
	}
	return records
}

// showVnodes shows the vnodes that have loads, from the first on, as one: a single vnode, or a whole host.
func showVnodes(h *Host, name string, first int, loads []load) (out attr.List) {
	vnodes := h.Hardware.Vnodes[first : first+len(loads)]
	var has, held vnode.Slice
	var custom selectspec.Resources
	for i, v := range vnodes {
		has.CPUs, has.Mem = has.CPUs+v.CPUs, has.Mem+v.Mem
		if v.GPU != nil {
			has.GPUs++
		}
		held.CPUs, held.GPUs, held.Mem = held.CPUs+loads[i].CPUs, held.GPUs+loads[i].GPUs, held.Mem+loads[i].Mem
		for _, resource := range loads[i].custom {
			custom = plus(custom, resource)
		}
	}
	state, comment := h.condition(first, loads)
	out.AddText("Mom", h.Hardware.Name)
	out.AddText("pbs_version", cmp.Or(h.Build, version.Number))
	out.AddText("ntype", "PBS")
	out.AddText("state", state)
	out.AddNumber("pcpus", int64(has.CPUs))
	if h.Node.Priority != 0 {
		out.AddNumber("Priority", h.Node.Priority)
	}
	for _, load := range loads {
		for _, entry := range load.jobs {
			out.Add("jobs", "", attr.Item, entry)
		}
	}
	out.AddResources("resources_available", h.available(name, vnodes, has))
	assigned := amountsOf(held, true)
	out.AddResources("resources_assigned", append(assigned, custom...).Sorted())
	out.AddResources("reserve_per_gpu", h.Node.Reserve)
	out.AddText("queue", h.Node.Queue)
	out.AddText("comment", comment)
	out.AddBool("resv_enable", true)
	out.AddText("sharing", "default_shared")
	if h.Node.Reboot {
		out.AddBool("reboot", true)
	}
	if h.Hardware.Emulated {
		out.AddBool("emulated", true)
	}
	out.AddTime("last_state_change_time", h.Changed)
	return out
}

func amountsOf(slice vnode.Slice, inKB bool) selectspec.Resources {
	mem := selectspec.SizeOf(slice.Mem)
	if inKB || mem.Unit < 1<<10 {
		mem = selectspec.Kilobytes(slice.Mem)
	}
	return selectspec.Resources{
		{Name: "mem", Value: mem.Value()},
		{Name: "ncpus", Value: selectspec.Count(int64(slice.CPUs))},
		{Name: "ngpus", Value: selectspec.Count(int64(slice.GPUs))},
	}
}

func (h *Host) available(name string, vnodes []vnode.Vnode, has vnode.Slice) selectspec.Resources {
	all := amountsOf(has, false).With("arch", selectspec.Label("linux")).With("host", selectspec.Label(h.Hardware.Name)).With("vnode", selectspec.Label(name))
	var models []string
	for _, v := range vnodes {
		if v.GPU == nil {
			continue
		}
		if !slices.Contains(models, v.GPU.Model) {
			models = append(models, v.GPU.Model)
		}
		all = all.With("gpu_model", selectspec.Label(strings.Join(models, ","))).With("gpu_mem", selectspec.SizeOf(max(v.GPU.Mem, all.N("gpu_mem"))).Value())
		if len(vnodes) == 1 {
			all = all.With("gpu_uuid", selectspec.Label(v.GPU.UUID))
		}
	}
	return all.WithDefaults(h.Node.Resources).Sorted()
}

// condition returns PBS's state of some vnodes together: that of the most usable. The comment gives each one's reason.
func (h *Host) condition(first int, loads []load) (state, comment string) {
	var comments []string
	allOffline, anyFree, allExclusive := true, false, true
	for i, load := range loads {
		v := h.Hardware.Vnodes[first+i]
		offline, reason := h.Offline(first + i)
		if _, usual := h.Offline(len(h.Hardware.Vnodes)); len(loads) > 1 && reason != usual {
			reason = v.Name + ": " + reason
		}
		if reason != "" && !slices.Contains(comments, reason) {
			comments = append(comments, reason)
		}
		allOffline = allOffline && offline
		anyFree = anyFree || !offline && !load.exclusive && load.CPUs < v.CPUs
		allExclusive = allExclusive && (offline || load.exclusive)
	}
	switch {
	case h.Down && allOffline:
		state = "down,offline"
	case h.Down:
		state = "down"
	case allOffline:
		state = "offline"
	case anyFree:
		state = "free"
	case allExclusive:
		state = "job-exclusive"
	default:
		state = "job-busy"
	}
	return state, strings.Join(comments, "; ")
}
