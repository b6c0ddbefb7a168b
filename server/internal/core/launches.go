package core

import (
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
)

// A large job goes to each of its hosts, and a large script with each element. Unbounded, they would fill the broker's memory.
const (
	lightLaunch   = 32 << 10
	mostLaunching = 16 << 20
	launchSeconds = 3 // after which a Start that no host has answered is taken to have left
	bytesPerChunk = 16
)

// start is a Start for one host.
type start struct {
	run    *run
	host   string
	user   string
	bytes  int
	sentAt int64
}

// launches holds the Starts that have yet to be sent. Light ones go with their batch, and heavy ones as hosts answer.
type launches struct {
	light    []start
	heavy    map[string][]start // by user
	turns    []string           // those users, who take turns so that none waits for all of another's
	underWay []start
}

func (all *launches) addHeavy(s start) {
	if all.heavy == nil {
		all.heavy = map[string][]start{}
	}
	if all.heavy[s.user] == nil {
		all.turns = append(all.turns, s.user)
	}
	all.heavy[s.user] = append(all.heavy[s.user], s)
}

func (all *launches) nextHeavy() start { return all.heavy[all.turns[0]][0] }

// takeHeavy removes what nextHeavy returns, and sends its user to the back.
func (all *launches) takeHeavy() start {
	s := all.nextHeavy()
	all.turns, all.heavy[s.user] = all.turns[1:], all.heavy[s.user][1:]
	if len(all.heavy[s.user]) == 0 {
		delete(all.heavy, s.user)
	} else {
		all.turns = append(all.turns, s.user)
	}
	return s
}

func (l *leader) queueStart(r *run, host string) {
	p, j := r.parts[host], l.state.Job(r.id.Job)
	if p.queued {
		return
	}
	p.queued = true
	if r.bytes == 0 {
		r.bytes = launchBytes(j)
	}
	s := start{run: r, host: host, user: j.Spec.User, bytes: r.bytes}
	if s.bytes < lightLaunch {
		l.launches.light = append(l.launches.light, s)
	} else {
		l.launches.addHeavy(s)
	}
}

func launchBytes(j *job.Job) int {
	return 1 + j.Spec.Bulk() + int(j.Spec.Payload) + bytesPerChunk*len(j.Run.Placement)
}

// unanswered reports whether a run still waits for the host's first word on it.
func (l *leader) unanswered(s start) bool {
	p := s.run.parts[s.host]
	return l.runs[s.run.id.Job] == s.run && !p.known && !p.over
}

// dueStarts takes the Starts that may be sent now.
func (l *leader) dueStarts(now int64) []start {
	all := &l.launches
	all.underWay = slices.DeleteFunc(all.underWay, func(s start) bool { return !l.unanswered(s) || now-s.sentAt >= launchSeconds })
	room := mostLaunching
	for _, s := range all.underWay {
		room -= s.bytes
	}
	var due []start
	for _, s := range all.light {
		if l.dequeue(s) {
			due = append(due, s)
		}
	}
	all.light = nil
	for len(all.turns) > 0 && (all.nextHeavy().bytes <= room || len(all.underWay) == 0) {
		if s := all.takeHeavy(); l.dequeue(s) {
			s.sentAt = now
			due, all.underWay = append(due, s), append(all.underWay, s)
			room -= s.bytes
		}
	}
	return due
}

// dequeue reports whether a Start is still wanted. A run that was stopped meanwhile has had its hosts told so.
func (l *leader) dequeue(s start) bool {
	s.run.parts[s.host].queued = false
	return l.unanswered(s) && l.want(s.run).Stop == nil
}
