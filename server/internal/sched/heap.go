package sched

// heap keeps the item that goes first on top. Unlike container/heap it does not allocate for each item.
type heap[T any] struct {
	items  []T
	before func(a, b *T) bool
}

// arrange makes a heap of items that were appended directly.
func (h *heap[T]) arrange() {
	for i := len(h.items)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}

func (h *heap[T]) push(item T) {
	h.items = append(h.items, item)
	for i := len(h.items) - 1; i > 0 && h.before(&h.items[i], &h.items[(i-1)/2]); i = (i - 1) / 2 {
		h.items[i], h.items[(i-1)/2] = h.items[(i-1)/2], h.items[i]
	}
}

func (h *heap[T]) pop() T {
	top, last := h.items[0], len(h.items)-1
	h.items[0] = h.items[last]
	h.items = h.items[:last]
	h.sink(0)
	return top
}

func (h *heap[T]) sink(i int) {
	for child := 2*i + 1; child < len(h.items); i, child = child, 2*child+1 {
		if child+1 < len(h.items) && h.before(&h.items[child+1], &h.items[child]) {
			child++
		}
		if !h.before(&h.items[child], &h.items[i]) {
			return
		}
		h.items[i], h.items[child] = h.items[child], h.items[i]
	}
}
