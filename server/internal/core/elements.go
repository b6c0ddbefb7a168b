package core

import (
	"cmp"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

func (ls *listing) addWithElements(j *job.Job) error {
	if j.ID.Compare(ls.at.From) >= 0 {
		if err := ls.add(j); err != nil {
			return err
		}
	}
	if j.Array != nil && ls.query.Subjobs {
		return ls.addElements(j, j.Array.All)
	}
	return nil
}

// addElements lists some elements of an array, a page's worth at a time.
func (ls *listing) addElements(array *job.Job, indices job.Indices) error {
	var from int32
	if ls.at.From.Seq == array.ID.Seq {
		from = max(ls.at.From.Index, 0)
	}
	var window []int32
	for index := range indices.From(from) {
		if array.Array.All.Has(index) {
			window = append(window, index)
		}
		if len(window) > ls.most {
			if err := ls.addWindow(array, window); err != nil {
				return err
			}
			window = window[:0]
		}
	}
	return ls.addWindow(array, window)
}

// addWindow reads live elements before history, so one that ends meanwhile is in both, never in neither.
func (ls *listing) addWindow(array *job.Job, indices []int32) error {
	if len(indices) == 0 {
		return nil
	}
	elements := make([]*job.Job, len(indices))
	err := ls.view(func(now int64) {
		array = ls.current(now, cmp.Or(ls.state.Job(array.ID), array))
		for i, index := range indices {
			if element := ls.state.Job(array.ID.Subjob(index)); element != nil {
				elements[i] = ls.current(now, element)
			}
		}
	})
	if err != nil {
		return err
	}
	past := pastElements{listing: ls, array: array.ID}
	for i, index := range indices {
		element := elements[i]
		if element == nil && !array.Array.Remaining.Has(index) {
			element, err = past.find(index)
			if err != nil {
				return err
			}
		}
		if element == nil {
			element = state.Element(array, index)
		}
		if err := ls.add(asElementOf(array, element)); err != nil {
			return err
		}
	}
	return nil
}

// pastElements reads an array's history ahead, for indices that are asked for in order.
type pastElements struct {
	*listing
	array     job.ID
	ahead     []*job.Job
	exhausted bool
}

// find returns nil for an element that was deleted before it ran.
func (p *pastElements) find(index int32) (_ *job.Job, err error) {
	for len(p.ahead) > 0 && p.ahead[0].ID.Index < index {
		p.ahead = p.ahead[1:]
	}
	if len(p.ahead) == 0 && !p.exhausted {
		p.ahead, err = p.history.Elements(p.array.Subjob(index), p.most)
		err = p.despiteDamage(err)
		p.exhausted = len(p.ahead) < p.most
	}
	if len(p.ahead) == 0 || p.ahead[0].ID.Index != index {
		return nil, err
	}
	return p.ahead[0], err
}

// asElementOf shows the elements of a finished array as finished too.
func asElementOf(array, element *job.Job) *job.Job {
	if array.State != job.Finished {
		return element
	}
	finished := *element
	finished.State = job.Finished
	return &finished
}
