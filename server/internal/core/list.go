package core

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/username"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

const (
	jobsPerPage      = 512
	jobsPerBriefPage = 1024
	// jobsOnFirstPage is of a listing in full, whose first lines then come soon.
	jobsOnFirstPage = 64
	bytesPerPage    = 4 << 20
	// scansPerView bounds how long a search for a few jobs among many keeps the loop.
	scansPerView = 16384
)

// cursor is where a listing goes on. The server keeps nothing between pages, so a reader that stalls costs nothing.
type cursor struct {
	Operand int    `cbor:"1,keyasint,omitempty"`
	From    job.ID `cbor:"2,keyasint,omitempty"`
}

// listing builds one page. It takes short views of the live jobs, and reads history off the loop.
type listing struct {
	*request
	query  api.JobQuery
	caller state.Caller
	at     cursor
	page   page
	most   int                 // jobs on the page
	users  map[string][]string // those of the query's users that may mean an owner
}

var errPageFull = errors.New("the page is full")

func (r *request) listJobs(query api.JobQuery) (api.JobPage, error) {
	ls := &listing{request: r, query: query, at: cursor{From: job.ID{Index: job.WholeArray}}, most: jobsPerPage}
	if query.Detail == api.Brief {
		ls.most = jobsPerBriefPage
	} else if len(query.Cursor) == 0 && query.Detail == api.Full {
		ls.most = jobsOnFirstPage
	}
	if len(query.Cursor) > 0 {
		if err := wire.Decode(query.Cursor, &ls.at); err != nil || ls.at.Operand < 0 {
			return api.JobPage{}, api.Errorf(api.InvalidRequest, "Invalid request: the listing's cursor is damaged")
		}
	}
	if query.Finished && !r.config.Load().Server.History {
		return api.JobPage{}, api.Errorf(api.InvalidRequest, "PBS is not configured to maintain job history; an admin can set job_history_enable")
	}
	if len(query.Operands) == 0 {
		ls.query.Operands = []string{""}
	}
	ls.users = map[string][]string{}
	for _, user := range query.Users {
		for _, owner := range username.Readings(user) {
			ls.users[owner] = append(ls.users[owner], user)
		}
	}
	err := ls.fill()
	if errors.Is(err, errPageFull) {
		ls.page.Cursor, err = wire.Encode(ls.at), nil
	}
	ls.page.Server, ls.page.Privileged = r.name, ls.caller.Privileged()
	return ls.page.JobPage, err
}

func namesJob(operand string) bool { return operand != "" && operand[0] >= '0' && operand[0] <= '9' }

func (ls *listing) isJob(operand string) bool {
	queue, _, _ := strings.Cut(operand, "@")
	return namesJob(operand) && ls.config.Load().Queues[queue] == nil
}

func (ls *listing) fill() error {
	for ls.at.Operand < len(ls.query.Operands) {
		list := ls.listQueue
		if ls.isJob(ls.query.Operands[ls.at.Operand]) {
			list = ls.listNamed
		}
		if err := list(); err != nil {
			return err
		}
	}
	return nil
}

func (ls *listing) nextOperand() {
	ls.at = cursor{Operand: ls.at.Operand + 1, From: job.ID{Index: job.WholeArray}}
}

func (ls *listing) view(look func(now int64)) error {
	_, err := read(ls.request, func(now int64, caller state.Caller) (api.None, error) {
		ls.caller = caller
		look(now)
		return api.None{}, nil
	})
	return err
}

// found is what one operand names.
type found struct {
	job     *job.Job
	indices job.Indices
	err     error
}

// listNamed lists the operands that name jobs, from the present one up to the next that does not.
func (ls *listing) listNamed() error {
	var all []found
	err := ls.view(func(now int64) {
		patient := ls.step()
		for _, operand := range ls.query.Operands[ls.at.Operand:] {
			if len(all) == ls.most || len(all) > 0 && (!ls.isJob(operand) || !patient()) {
				break
			}
			all = append(all, ls.find(now, operand))
		}
	})
	if err != nil {
		return err
	}
	for _, named := range all {
		switch {
		case named.err != nil:
			ls.page.Errors = append(ls.page.Errors, ls.about(ls.query.Operands[ls.at.Operand], named.err))
		case named.indices != nil:
			err = ls.addElements(named.job, named.indices)
		case ls.wanted(named.job, ""):
			err = ls.addWithElements(named.job)
		}
		if err != nil {
			return err
		}
		ls.nextOperand()
	}
	return nil
}

func (ls *listing) find(now int64, name string) found {
	j, indices, err := ls.state.Resolve(ls.caller, name)
	switch {
	case err != nil:
		return found{err: err}
	case j.State == job.Finished && !ls.state.Config().Server.History:
		return found{err: state.UnknownJob()}
	case j.State == job.Finished && !ls.query.Finished:
		return found{err: state.JobFinished()}
	case indices.Len() == 1:
		element, err := ls.state.Find(j.ID.Subjob(indices[0].First))
		if err != nil {
			return found{err: err}
		}
		return found{job: asElementOf(j, ls.current(now, element))}
	}
	return found{job: ls.current(now, j), indices: indices}
}

// wanted applies the filters that hold alike for an array and its elements.
func (ls *listing) wanted(j *job.Job, queue string) bool {
	owns := func(user string) bool { return username.Fits(user, j.Spec.User, j.Spec.Host) }
	return (queue == "" || j.Queue == queue) && (!ls.query.ArraysOnly || j.ID.Index != job.Single) &&
		(len(ls.query.Users) == 0 || slices.ContainsFunc(ls.users[j.Spec.User], owns)) && ls.config.Load().Shows(ls.caller, j.Spec)
}

func (ls *listing) inState(j *job.Job) bool {
	return ls.query.States == "" || strings.IndexByte(ls.query.States, byte(j.State)) >= 0
}

// listQueue lists the present operand, which is "", "@server" or a queue.
func (ls *listing) listQueue() error {
	operand := ls.query.Operands[ls.at.Operand]
	queue, server, _ := strings.Cut(operand, "@")
	if server, _, _ = strings.Cut(server, ":"); !(job.Ref{Server: server}).IsOn(ls.name) && server != "default" {
		ls.page.Errors = append(ls.page.Errors, &api.Error{Code: api.InvalidRequest, Text: "Unknown server: this one is " + ls.name, Subject: operand})
	} else if queue != "" && ls.config.Load().Queues[queue] == nil {
		ls.page.Errors = append(ls.page.Errors, &api.Error{Code: api.UnknownQueue, Text: "Unknown queue destination", Subject: operand})
	} else {
		for from := ls.at.From.Seq; from != math.MaxUint64; {
			jobs, next, err := ls.window(queue, from)
			for _, j := range jobs {
				if err == nil {
					err = ls.addWithElements(j)
				}
			}
			if err != nil {
				return err
			}
			from = next
		}
	}
	ls.nextOperand()
	return nil
}

// window returns the wanted jobs with numbers from one up to next, which is math.MaxUint64 at the end.
// Live jobs are read before history, so one that ends meanwhile is in both, never in neither.
func (ls *listing) window(queue string, from uint64) (jobs []*job.Job, next uint64, err error) {
	next = math.MaxUint64
	err = ls.view(func(now int64) {
		scanned, patient, late := 0, ls.step(), false
		for j := range ls.state.Jobs(from) {
			scanned++
			// One more than fills the page gives the cursor without a further view.
			if scanned > scansPerView || len(jobs) > ls.most || late {
				next = j.ID.Seq
				return
			}
			if ls.wanted(j, queue) && (j.Array != nil || ls.inState(j)) {
				jobs = append(jobs, ls.current(now, j))
				late = !patient()
			}
		}
	})
	if err != nil || !ls.query.Finished {
		return jobs, next, err
	}
	past, err := ls.history.Jobs(from, ls.owners(), ls.most+1)
	if len(past) > ls.most {
		next = min(next, past[len(past)-1].ID.Seq+1)
	}
	jobs = append(jobs, slices.DeleteFunc(past, func(j *job.Job) bool { return !ls.wanted(j, queue) })...)
	slices.SortStableFunc(jobs, func(a, b *job.Job) int { return cmp.Compare(a.ID.Seq, b.ID.Seq) })
	jobs = slices.CompactFunc(jobs, func(a, b *job.Job) bool { return a.ID == b.ID })
	return slices.DeleteFunc(jobs, func(j *job.Job) bool { return j.ID.Seq >= next }), next, ls.despiteDamage(err)
}

// owners returns the users whose history is worth reading, or nil for all.
func (ls *listing) owners() []string {
	if !ls.config.Load().Server.QueryOtherJobs && !ls.caller.Privileged() {
		return []string{ls.caller.User}
	}
	return slices.Collect(maps.Keys(ls.users))
}
