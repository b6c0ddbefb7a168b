package state

import (
	"fmt"
	"strconv"

	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// execHost returns HOST/SLOT*NCPUS for each chunk, joined by "+".
func execHost(placement vnode.Placement) string {
	var text []byte
	slots := map[string]int{}
	for i, chunk := range placement {
		if i > 0 {
			text = append(text, '+')
		}
		text = append(append(text, chunk.Host...), '/')
		text = strconv.AppendInt(text, int64(slots[chunk.Host]), 10)
		slots[chunk.Host]++
		cores := 0
		for _, slice := range chunk.Slices {
			cores += slice.CPUs
		}
		if cores != 1 {
			text = strconv.AppendInt(append(text, '*'), int64(cores), 10)
		}
	}
	return string(text)
}

// execVnode returns, for each chunk, its vnodes with the resources that it names.
func (s *State) execVnode(placement vnode.Placement, chunks selectspec.Select) string {
	var text []byte
	for i, chunk := range placement {
		if i > 0 {
			text = append(text, '+')
		}
		var named selectspec.Resources
		if chunk.Term < len(chunks) {
			named = chunks[chunk.Term].Resources
		}
		separator := byte('(')
		for n, slice := range chunk.Slices {
			if n > 0 && slice.CPUs+slice.GPUs == 0 && !named.Has("mem") {
				continue
			}
			text = append(append(text, separator), s.vnodeName(chunk.Host, slice.Vnode)...)
			text, separator = s.appendHeld(text, slice, named, n == 0), '+'
		}
		text = append(text, ')')
	}
	return string(text)
}

// appendHeld puts what belongs to a whole host, such as scratch space, on the chunk's first vnode.
func (s *State) appendHeld(text []byte, slice vnode.Slice, named selectspec.Resources, first bool) []byte {
	bare := len(text)
	if slice.CPUs > 0 {
		text = strconv.AppendInt(append(text, ":ncpus="...), int64(slice.CPUs), 10)
	}
	for _, resource := range named {
		switch custom := s.config.Resources[resource.Name]; {
		case resource.Name == "ngpus" && slice.GPUs > 0:
			text = strconv.AppendInt(append(text, ":ngpus="...), int64(slice.GPUs), 10)
		case resource.Name == "mem" && slice.Mem > 0:
			text = fmt.Appendf(text, ":mem=%s", selectspec.Kilobytes(slice.Mem))
		case first && custom != nil && custom.Consumable:
			text = fmt.Appendf(text, ":%s=%s", resource.Name, inKilobytes(resource.Value))
		}
	}
	if len(text) == bare {
		text = append(text, ":ncpus=0"...)
	}
	return text
}

func inKilobytes(value selectspec.Value) selectspec.Value {
	if value.Type == selectspec.Bytes {
		return selectspec.Kilobytes(value.N).Value()
	}
	return value
}

func (s *State) vnodeName(host string, index int) string {
	if h := s.hosts[host]; h != nil && index < len(h.Hardware.Vnodes) {
		return h.Hardware.Vnodes[index].Name
	}
	return host
}
