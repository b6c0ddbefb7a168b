// Package ahead lets a sequence be read on one core while it is used on another.
package ahead

import "iter"

// Of yields what items does, and meanwhile reads up to distance further. Nothing is being read once it has returned.
func Of[T any](distance int, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	type result struct {
		item T
		err  error
	}
	return func(yield func(T, error) bool) {
		results, unwanted := make(chan result, distance-1), make(chan struct{})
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
