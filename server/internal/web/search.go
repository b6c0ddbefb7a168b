package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/watch"
	"github.com/kerf-hpc/kerf/vnode"
)

// What one screen holds. The filter and the pages reach the rest.
const (
	pageRows     = 15
	runningBars  = 14
	upcomingBars = 6
	maxFilter    = 8 // words
)

// found is the jobs that match a viewer's filter.
type found struct {
	Queue    []waiter `json:"queue"`
	Page     int      `json:"page"`
	Pages    int      `json:"pages"`
	Matches  int      `json:"matches"`
	Timeline []bar    `json:"timeline"`
	LeftOut  int      `json:"leftOut"` // of the timeline
}

// waiter has only what another user's qstat shows.
type waiter struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	User     string `json:"user"`
	Queue    string `json:"queue"`
	State    string `json:"state"`
	GPUs     int64  `json:"gpus"`
	Cores    int64  `json:"cores"`
	Count    int    `json:"count"` // the elements of an array that wait, or 1
	Since    int64  `json:"since"`
	Reason   string `json:"reason"`
	Estimate int64  `json:"estimate"`
}

type bar struct {
	Kind  string `json:"kind"` // running, booked or reserved
	Label string `json:"label"`
	GPUs  int    `json:"gpus"`
	Cores int    `json:"cores"`
	Start int64  `json:"start"`
	End   int64  `json:"end"` // 0 without a walltime

	job *job.Job
}

// filter is words of which each must be in a job's id, name, owner or queue.
type filter []string

func (f filter) matches(j *job.Job) bool {
	for _, word := range f {
		has := func(text string) bool { return strings.Contains(strings.ToLower(text), word) }
		if !has(j.Name) && !has(j.Spec.User) && !has(j.Queue) && (word[0] > '9' || !strings.HasPrefix(j.ID.On(j.Spec.Server), word)) {
			return false
		}
	}
	return true
}

func (s *site) search(r *http.Request) (*found, error) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	if err := s.searches.Wait(ctx); err != nil {
		return nil, errors.New("the dashboard has too many viewers just now")
	}
	snapshot, err := s.snapshot.get()
	result := &found{Queue: []waiter{}, Timeline: []bar{}}
	if err != nil || private(snapshot) {
		return result, err
	}
	words := filter(strings.Fields(strings.ToLower(r.FormValue("filter"))))
	if len(words) > maxFilter {
		return nil, fmt.Errorf("a filter has at most %d words", maxFilter)
	}
	page, _ := strconv.Atoi(r.FormValue("page"))
	result.addTimeline(snapshot, words)
	reasons, err := s.source.Reasons(ctx, result.addQueue(snapshot, words, page))
	for i, reason := range reasons {
		result.Queue[i].Reason, result.Queue[i].Estimate = strings.TrimPrefix(reason.Text, "Not Running: "), reason.Start
	}
	return result, err
}

// addQueue returns the jobs of the page.
func (f *found) addQueue(snapshot *watch.Snapshot, words filter, page int) (ids []job.ID) {
	var matches []*job.Job
	for _, j := range snapshot.Jobs {
		if waitingIn(j) > 0 && words.matches(j) {
			matches = append(matches, j)
		}
	}
	f.Matches, f.Pages = len(matches), (len(matches)+pageRows-1)/pageRows
	f.Page = max(0, min(page, f.Pages-1))
	for _, j := range matches[f.Page*pageRows : min(len(matches), (f.Page+1)*pageRows)] {
		ids = append(ids, j.ID)
		f.Queue = append(f.Queue, waiter{
			ID: j.ID.String(), Name: j.Name, User: j.Spec.User, Queue: j.Queue, State: j.State.String(),
			GPUs: j.Counts("ngpus"), Cores: j.Counts("ncpus"), Count: waitingIn(j), Since: j.Created,
		})
	}
	return ids
}

// addTimeline shows the largest running jobs, and the bookings and reservations that come first.
func (f *found) addTimeline(snapshot *watch.Snapshot, words filter) {
	var running, upcoming []bar
	for _, j := range snapshot.Active {
		if words.matches(j) {
			b := barOf("running", j, j.Run.Placement, j.Run.Started, 0)
			if j.Run.Walltime > 0 {
				b.End = b.Start + j.Run.Walltime
			}
			running = append(running, b)
		}
	}
	for _, booking := range snapshot.Bookings {
		if words.matches(booking.For) {
			upcoming = append(upcoming, barOf("booked", booking.For, booking.Placement, booking.Start, booking.End))
		}
	}
	for _, r := range snapshot.Config.Reservations {
		if stand := (&job.Job{Name: r.Name, Spec: r.Spec, Queue: r.ID}); !r.Closed && words.matches(stand) {
			b := barOf("reserved", nil, r.Placement, r.Start, r.End)
			b.Label = strings.TrimSpace(r.ID + " " + r.Name)
			upcoming = append(upcoming, b)
		}
	}
	slices.SortStableFunc(running, func(a, b bar) int { return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(b.Cores, a.Cores)) })
	slices.SortStableFunc(upcoming, func(a, b bar) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Label, b.Label)) })
	f.Timeline = append(append(f.Timeline, running[:min(len(running), runningBars)]...), upcoming[:min(len(upcoming), upcomingBars)]...)
	f.LeftOut = len(running) + len(upcoming) - len(f.Timeline)
	for i, b := range f.Timeline {
		if b.job != nil {
			f.Timeline[i].Label = b.job.ID.String() + " " + b.job.Name + " · " + b.job.Spec.User
		}
	}
}

func barOf(kind string, j *job.Job, placement vnode.Placement, start, end int64) bar {
	b := bar{Kind: kind, Start: start, End: end, job: j}
	for _, chunk := range placement {
		for _, slice := range chunk.Slices {
			b.GPUs, b.Cores = b.GPUs+slice.GPUs, b.Cores+slice.CPUs
		}
	}
	return b
}
