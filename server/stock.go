package server

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/config"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/server/internal/members"
	"github.com/kerf-hpc/kerf/server/internal/state"
)

// stock is what is compared of two states. It is much smaller than either.
type stock struct {
	name    string
	time    int64
	lastSeq uint64
	jobs    map[job.ID]standing // that are not over; not the elements of arrays
	objects state.Objects
	hosts   map[string]*state.Host
	members members.Registry
}

type standing struct {
	state       job.State
	running     bool // it, or an element of it
	runs        int32
	modified    int64
	script, env job.Digest
}

func stockOf(s *state.State) stock {
	held := stock{
		name: s.Name(), time: s.Time(), lastSeq: s.Progress().LastSeq, jobs: map[job.ID]standing{},
		objects: s.Config().Objects, hosts: maps.Collect(s.Hosts()), members: s.Members().Clone(),
	}
	running := map[uint64]bool{}
	for _, j := range s.Active() {
		running[j.ID.Seq] = true
	}
	for j := range s.Jobs(0) {
		held.jobs[j.ID] = standing{j.State, running[j.ID.Seq], j.RunCount, j.Modified, j.Script, j.Env}
	}
	return held
}

func (s stock) unfinished() int { return len(s.jobs) }

// jobsWhere returns, in order, the jobs for which a condition holds.
func (s stock) jobsWhere(holds func(job.ID, standing) bool) (names []string) {
	for _, id := range slices.SortedFunc(maps.Keys(s.jobs), job.ID.Compare) {
		if holds(id, s.jobs[id]) {
			names = append(names, id.String())
		}
	}
	return names
}

// changedSettings names what qmgr, pbsnodes or pbs_rsub have made, changed or deleted between two states.
func changedSettings(old, now stock) (names []string) {
	if !reflect.DeepEqual(old.objects.Server, now.objects.Server) {
		names = append(names, "the server")
	}
	return slices.Concat(names,
		changed("queue", old.objects.Queues, now.objects.Queues),
		changed("resource", old.objects.Resources, now.objects.Resources),
		changed("hook", old.objects.Hooks, now.objects.Hooks),
		changed("account", old.objects.Accounts, now.objects.Accounts),
		changed("project", old.objects.Projects, now.objects.Projects),
		changed("user", old.objects.Users, now.objects.Users),
		changed("reservation", old.objects.Reservations, now.objects.Reservations),
		changed("node", old.nodeSettings(), now.nodeSettings()))
}

type nodeSettings struct {
	host   config.Node
	vnodes map[int]config.Node
}

func (s stock) nodeSettings() map[string]nodeSettings {
	settings := map[string]nodeSettings{}
	for name, host := range s.hosts {
		settings[name] = nodeSettings{host.Node, host.Vnodes}
	}
	return settings
}

func changed[T any](kind string, old, now map[string]T) (names []string) {
	both := slices.AppendSeq(slices.Collect(maps.Keys(old)), maps.Keys(now))
	slices.Sort(both)
	for _, name := range slices.Compact(both) {
		if !reflect.DeepEqual(old[name], now[name]) {
			names = append(names, kind+" "+name)
		}
	}
	return names
}

// membersOnlyIn names the hosts whose keys one state admits and another does not.
func membersOnlyIn(one, other stock) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(one.members.Hosts)) {
		if host := one.members.Hosts[name]; host.Role != members.Server && other.members.Hosts[name].Key != host.Key {
			names = append(names, name)
		}
	}
	return names
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// some lists the first few names.
func some(names []string) string {
	const most = 10
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
