package vnode

// Placement is where a job's chunks lie, in the order of its select.
type Placement []Chunk

// Chunk is one chunk of a job, on one host.
type Chunk struct {
	Host string `cbor:"1,keyasint"`
	// Term is the position in the select, counting "+" signs, that asked for it.
	Term   int     `cbor:"2,keyasint,omitempty"`
	Slices []Slice `cbor:"3,keyasint"`
}

// Slice is what a chunk holds of one vnode.
type Slice struct {
	Vnode int   `cbor:"1,keyasint,omitempty"` // index in Host.Vnodes
	CPUs  int   `cbor:"2,keyasint,omitempty"`
	GPUs  int   `cbor:"3,keyasint,omitempty"` // 0 or 1
	Mem   int64 `cbor:"4,keyasint,omitempty"` // bytes, whether the chunk named mem or not
}

// Hosts returns each host once, in the order of first use. The first runs the script.
func (p Placement) Hosts() []string {
	if len(p) == 1 {
		return []string{p[0].Host}
	}
	var hosts []string
	seen := map[string]bool{}
	for _, chunk := range p {
		if !seen[chunk.Host] {
			seen[chunk.Host] = true
			hosts = append(hosts, chunk.Host)
		}
	}
	return hosts
}

// Whole returns all of one vnode.
func (h *Host) Whole(index int) Slice {
	slice := h.Vnodes[index].size()
	slice.Vnode = index
	return slice
}

// Add adds another slice's cores, GPUs and memory.
func (s *Slice) Add(other Slice) {
	s.CPUs += other.CPUs
	s.GPUs += other.GPUs
	s.Mem += other.Mem
}

// Sum adds up slices, whatever their vnodes.
func Sum(parts []Slice) (total Slice) {
	for _, part := range parts {
		total.Add(part)
	}
	return total
}

// SizeOf adds up all of some vnodes.
func SizeOf(vnodes []Vnode) (total Slice) {
	for _, v := range vnodes {
		total.Add(v.size())
	}
	return total
}

func (v Vnode) size() Slice {
	size := Slice{CPUs: v.CPUs, Mem: v.Mem}
	if v.GPU != nil {
		size.GPUs = 1
	}
	return size
}
