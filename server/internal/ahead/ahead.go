// Package ahead lets a sequence be read on one core while it is used on another.
package ahead

import "iter"

const distance = 4

// Of yields what items does, and reads a few further meanwhile. Nothing is being read once it has returned.
func Of[T any](items iter.Seq2[T, error]) iter.Seq2[T, error] {
	type result struct {
		item T
		err  error
	}
	return func(yield func(T, error) bool) {
		results, unwanted := make(chan result, distance), make(chan struct{})
		go func() {
			defer close(results)
			for item, err := range items {
				select {
				case <-unwanted:
					return
				default:
					results <- result{item, err}
				}
			}
		}()
		for next := range results {
			if !yield(next.item, next.err) {
				break
			}
		}
		close(unwanted)
		for range results { //nolint:revive // waits for the reader
		}
	}
}
