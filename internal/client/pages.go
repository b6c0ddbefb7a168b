package client

import (
	"iter"

	"github.com/kerf-hpc/kerf/internal/ahead"
	"github.com/kerf-hpc/kerf/internal/api"
)

// operandsAtOnce keeps a long list of jobs from being sent again with each page.
const operandsAtOnce = 2048

// Jobs yields the pages of a listing of jobs. An error ends it.
func Jobs(c *Conn, query api.JobQuery) iter.Seq2[api.JobPage, error] {
	later := query.Operands
	takeOperands := func(query *api.JobQuery) {
		count := min(len(later), operandsAtOnce)
		query.Operands, later = later[:count], later[count:]
	}
	takeOperands(&query)
	return pages(c, api.ListJobs, query, func(query *api.JobQuery, page api.JobPage) bool {
		query.Cursor = page.Cursor
		if len(page.Cursor) > 0 {
			return true
		}
		takeOperands(query)
		return len(query.Operands) > 0
	})
}

// Objects yields the pages of a listing of queues, nodes or the like. An error ends it.
func Objects(c *Conn, query api.ObjectQuery) iter.Seq2[api.ObjectPage, error] {
	return pages(c, api.ListObjects, query, func(query *api.ObjectQuery, page api.ObjectPage) bool {
		query.Cursor = page.Cursor
		return page.Cursor != ""
	})
}

// pages fetches each page while the caller works on the one before.
func pages[Q, A any](c *Conn, op api.Op[Q, A], first Q, advance func(*Q, A) bool) iter.Seq2[A, error] {
	return ahead.Of(1, func(yield func(A, error) bool) {
		for query, more := first, true; more; {
			page, err := Call(c, op, query)
			more = err == nil && advance(&query, page)
			if !yield(page, err) {
				return
			}
		}
	})
}
