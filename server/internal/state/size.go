package state

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/wire"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// These limits bound the products in a request. Each is far above what sites ask for, and docs/limits.md lists them.
const (
	// Each kind of chunk is tried on every host. One that names its host is tried on that alone.
	mostChunkKinds, mostNamedChunkKinds = 64, 4096
	// Such chunks take no room, so nothing else would bound how many the running jobs have.
	mostCorelessChunks = 100
	mostLabelBytes     = 4096
	// History has a record of each element, with its command and attributes.
	mostArrayBulk = 4 << 30
	// Jobs above heavyJob bytes count against mostBulkOfUser while they are in memory.
	heavyJob, mostBulkOfUser = 16 << 10, 256 << 20
	// Each qmgr setting is applied to each object that is named.
	mostEdits, mostEditBytes = 100_000, 16 << 20
	mostObjectBytes          = 4 << 20

	mostQueues, mostReservations, mostResources, mostPayers = 10_000, 10_000, 1000, 100_000
)

func tooLarge(format string, args ...any) error { return api.Errorf(api.OverLimit, format, args...) }

// checkSelect bounds the work of placing a job's chunks.
func checkSelect(spec *job.Spec) error {
	if chunks := spec.Select.Chunks(); chunks > selectspec.MaxChunks || len(spec.Select) > selectspec.MaxTerms {
		return tooLarge("it has %d chunks in %d terms, and a job has at most %d in %d; give each chunk more cores",
			chunks, len(spec.Select), selectspec.MaxChunks, selectspec.MaxTerms)
	}
	coreless, ranks := 0, 0
	for _, term := range spec.Select {
		ranks += term.Count * min(term.Ranks(), momapi.MaxRanks+1)
		if term.Resources.N("ncpus") == 0 && term.Resources.N("ngpus") == 0 {
			coreless += term.Count
		}
		for _, resource := range term.Resources {
			if len(resource.Value.Text) > mostLabelBytes {
				return tooLarge("a chunk's %s has at most %d bytes; name fewer values", resource.Name, mostLabelBytes)
			}
		}
	}
	apart := spec.Place.Arrangement == selectspec.Scatter || spec.Place.Arrangement == selectspec.VScatter
	switch {
	case ranks > momapi.MaxRanks:
		return badResource("select", "a job has at most %d ranks; lower mpiprocs", momapi.MaxRanks)
	case coreless > mostCorelessChunks && !apart:
		return tooLarge("it has %d chunks with no core or GPU, and a job has at most %d; give them ncpus, or use mpiprocs or place=scatter",
			coreless, mostCorelessChunks)
	}
	return checkChunkKinds(spec.Select)
}

func checkChunkKinds(chunks selectspec.Select) error {
	if len(chunks) <= mostChunkKinds {
		return nil
	}
	free, named := set[string]{}, set[string]{}
	for _, term := range chunks {
		kinds := free
		if term.Resources.Has("host") || term.Resources.Has("vnode") {
			kinds = named
		}
		kinds[selectspec.Select{{Count: 1, Resources: term.Resources}}.String()] = struct{}{}
	}
	if len(free) > mostChunkKinds || len(named) > mostNamedChunkKinds {
		return tooLarge("a job has at most %d kinds of chunk, and %d more that name their host; make its chunks alike", mostChunkKinds, mostNamedChunkKinds)
	}
	return nil
}

// checkProducts bounds what a job's queues and elements multiply.
func checkProducts(j *job.Job) error {
	asked := j.Spec.Asked
	terms := 1 + strings.Count(asked.Text("select"), "+") + strings.Count(asked.Text("nodes"), "+")
	if queues := len(j.Spec.Queues); terms*queues > selectspec.MaxTerms {
		return tooLarge("its select has %d terms for each of %d queues, and a job has at most %d in all; name fewer queues", terms, queues, selectspec.MaxTerms)
	}
	if j.Array != nil && int64(j.Array.Remaining.Len())*int64(j.Spec.Bulk()) > mostArrayBulk {
		return tooLarge("the command and attributes of all its elements come to over %d GiB; put the command in a script", mostArrayBulk>>30)
	}
	return nil
}

// checkStored applies the limits to a job that was accepted before, perhaps by a version with higher ones.
func checkStored(j *job.Job) error {
	err := checkProducts(j)
	for _, spec := range specsOf(j) {
		err = cmp.Or(err, checkSelect(spec))
	}
	return err
}

// HoldOversized holds the waiting jobs that are past the limits. A leader must call it before it schedules.
func (s *State) HoldOversized(now int64) {
	var sound *job.Spec // jobs in a row mostly share theirs
	for j := range s.jobs.freeze().all {
		if j.Spec == sound && j.Array == nil || j.State.Active() || j.Holds&job.UnpaidHold != 0 {
			continue
		}
		if err := checkStored(j); err != nil {
			held := *s.Job(j.ID)
			held.Holds |= job.UnpaidHold
			held.Comment = fmt.Sprintf("Held, since it is too large: %v; change it with qalter, or delete it", err)
			s.amend(now, held)
		} else {
			sound = j.Spec
		}
	}
}

// heavyBulk returns what a record counts for against its user's limit. An element shares its array's.
func heavyBulk(j *job.Job) int64 {
	if j == nil || j.ID.IsSubjob() {
		return 0
	}
	if bulk := j.Bulk(); bulk > heavyJob {
		return int64(bulk)
	}
	return 0
}

func (s *State) weigh(old, j *job.Job) {
	if old != nil && j != nil && old.Spec == j.Spec && old.Depend == nil && j.Depend == nil {
		return
	}
	if change := heavyBulk(j) - heavyBulk(old); change != 0 {
		s.bulk.add(cmp.Or(j, old).Spec.User, change)
	}
}

func (s *State) checkBulkOfUser(j *job.Job) error {
	more := heavyBulk(j) - heavyBulk(s.Job(j.ID))
	if more > 0 && s.bulk[j.Spec.User]+more > mostBulkOfUser {
		return tooLarge("the long commands, attributes and dependencies of %s's unfinished jobs would come to over %d MiB; put commands in scripts, and depend on arrays",
			j.Spec.User, mostBulkOfUser>>20)
	}
	return nil
}

// checkEdits bounds the work of applying a directive to so many objects.
func (e *edit) checkEdits(objects int) error {
	bytes := len(e.Content)
	for _, setting := range e.Settings {
		bytes += len(setting.Value)
	}
	if objects*max(len(e.Settings), 1) > mostEdits || objects*bytes > mostEditBytes {
		return tooLarge("one directive makes at most %d settings, of %d MiB in all; name fewer %ss at once", mostEdits, mostEditBytes>>20, e.Object)
	}
	return nil
}

// checkSize bounds the number of objects, and the size of those that change, since they are journalled whole.
func (e *edit) checkSize(next *Config) error {
	if count, most := next.count(e.Object); count > most {
		if before, _ := e.state.config.count(e.Object); count > before {
			return tooLarge("a server has at most %d %ss; delete some", most, e.Object)
		}
	}
	if e.Object != api.Hook && len(wire.Encode(e.change)) > mostObjectBytes {
		return tooLarge("the %ss that it changes come to over %d MiB; name fewer at once, or list groups in place of users", e.Object, mostObjectBytes>>20)
	}
	return nil
}

// count returns how many objects of a kind there are, and how many there may be.
func (c *Config) count(kind api.Object) (count, most int) {
	switch kind {
	case api.Queue:
		return len(c.Queues) - len(c.Reservations), mostQueues
	case api.Resource:
		return len(c.Resources), mostResources
	case api.Hook:
		return len(c.Hooks), mostResources
	case api.Account:
		return len(c.Accounts), mostPayers
	case api.Project:
		return len(c.Projects), mostPayers
	case api.User:
		return len(c.Users), mostPayers
	}
	return 0, 0
}

// payloadOf returns a submission's Spec.Payload.
func payloadOf(submission *api.Submission) int64 {
	const step = 32 << 10
	size := len(submission.Script)
	for _, variable := range submission.Variables {
		size += len(variable)
	}
	return int64(size - size%step)
}
