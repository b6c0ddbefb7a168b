// Package memo remembers the results of a pure function, within a bound.
package memo

import "sync"

// Table is safe for concurrent use. Once it holds more than Limit it forgets everything, which costs only time.
type Table[K comparable, V any] struct {
	Limit int

	mu     sync.Mutex
	values map[K]V
	size   int
}

// Get returns the value for a key. If it has none, compute gives one with its share of Limit.
func (t *Table[K, V]) Get(key K, compute func() (value V, size int)) V {
	t.mu.Lock()
	value, known := t.values[key]
	t.mu.Unlock()
	if known {
		return value
	}
	value, size := compute()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.size += size; t.values == nil || t.size > t.Limit {
		t.values, t.size = map[K]V{}, size
	}
	t.values[key] = value
	return value
}
