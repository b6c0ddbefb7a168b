package sched

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

// checker knows only what was submitted and what the plans said. It shares no code with the scheduler:
// it adds things up, and compares them with the settings.
type checker struct {
	policy       Policy
	hosts        []Host
	reservations []Reservation
	waiting      map[job.ID]Job
	running      map[job.ID]*checkedRun
	lostHosts    bool // which voids what is promised to owners
}

type checkedRun struct {
	job            Job
	choice         int
	placement      vnode.Placement
	began, length  int64
	paused, leaves bool
	mode           string
}

func (r *checkedRun) spec() *job.Spec { return r.job.Choices[r.choice].Spec }

func (c *checker) queueOf(r *checkedRun) Queue {
	return c.policy.Queues[slices.IndexFunc(c.policy.Queues, func(q Queue) bool { return q.Name == r.job.Choices[r.choice].Queue })]
}

func (c *checker) host(name string) Host {
	return c.hosts[slices.IndexFunc(c.hosts, func(h Host) bool { return h.Name == name })]
}

// follow applies a plan, and checks the cluster after each decision.
func (c *checker) follow(now int64, plan Plan) error {
	for _, d := range plan {
		var err error
		switch {
		case d.Start != nil:
			err = c.start(now, d.Start)
		case d.Preempt != nil:
			err = c.preempt(d.Preempt)
		case d.Resume != nil:
			c.running[*d.Resume].paused = false
		default:
			i := slices.IndexFunc(c.reservations, func(r Reservation) bool { return r.ID == d.Relocate.Reservation })
			c.reservations[i].Placement = d.Relocate.Placement
		}
		if err = cmp.Or(err, c.checkHosts(), c.checkLimits(), c.checkOwners()); err != nil {
			return fmt.Errorf("%s: %w", describePlan(Plan{d}), err)
		}
	}
	return nil
}

func (c *checker) find(id job.ID) (Job, bool) {
	if j, waits := c.waiting[id]; waits {
		return j, true
	}
	array, waits := c.waiting[id.Parent()]
	return array, waits && array.Pending.Has(id.Index)
}

func (c *checker) start(now int64, start *Start) error {
	j, waits := c.find(start.Job)
	if !waits {
		return fmt.Errorf("the job does not wait")
	}
	if delete(c.waiting, j.ID); j.Pending.Len() > 1 {
		j.Pending = j.Pending.Without(start.Job.Index)
		c.waiting[j.ID] = j
	}
	j.ID, j.Pending = start.Job, nil
	r := &checkedRun{job: j, choice: start.Choice, placement: start.Placement, began: now}
	r.length = cmp.Or(start.Walltime, r.spec().Walltime(), endless)
	c.running[j.ID] = r
	return cmp.Or(c.checkChunks(r), c.checkReservations(r))
}

// checkChunks sees that a job has got all that it asked for, where it may be.
func (c *checker) checkChunks(r *checkedRun) error {
	spec, q := r.spec(), c.queueOf(r)
	counts, vnodes, cores := make([]int, len(spec.Select)), map[string]int{}, map[string]int{}
	for i, chunk := range r.placement {
		h, asked := c.host(chunk.Host), spec.Select[chunk.Term].Resources
		counts[chunk.Term]++
		var got vnode.Slice
		for _, slice := range chunk.Slices {
			node := h.Vnodes[slice.Vnode]
			got.CPUs, got.GPUs, got.Mem = got.CPUs+slice.CPUs, got.GPUs+slice.GPUs, got.Mem+slice.Mem
			if vnodes[node.Name]++; h.Out != nil && h.Out[slice.Vnode] != "" {
				return fmt.Errorf("%s is out of service", node.Name)
			} else if slice.GPUs > 0 && asked.Has("gpu_model") && node.GPU.Model != asked.Text("gpu_model") {
				return fmt.Errorf("%s has the wrong model", node.Name)
			} else if vnodes[node.Name] > 1 && spec.Place.Arrangement == selectspec.VScatter {
				return fmt.Errorf("two chunks are on %s", node.Name)
			} else if q.WholeVnodes && (slice.CPUs != node.CPUs || slice.Mem != node.Mem) {
				return fmt.Errorf("it has only part of %s", node.Name)
			}
		}
		if asked.N("ngpus") > 0 && !asked.Has("ncpus") && !q.WholeVnodes {
			asked = asked.With("ncpus", selectspec.Count(asked.N("ngpus")*cmp.Or(h.Reserve.CPUs, int64(h.Vnodes[0].CPUs))))
		}
		if cores[h.Name] += got.CPUs; asked.N("ncpus") == 0 && !q.WholeVnodes {
			if cores[h.Name] != 1 {
				return fmt.Errorf("it has %d cores of %s", cores[h.Name], h.Name)
			}
			got.CPUs = 0
		}
		exact := int64(got.CPUs) == asked.N("ncpus") && int64(got.GPUs) == asked.N("ngpus") && (got.Mem == asked.N("mem") || !asked.Has("mem"))
		enough := int64(got.CPUs) >= asked.N("ncpus") && int64(got.GPUs) >= asked.N("ngpus") && got.Mem >= max(1, asked.N("mem"))
		switch group := spec.Place.Group; {
		case !enough || !exact && !q.WholeVnodes:
			return fmt.Errorf("chunk %d has %+v", i, got)
		case q.Hosts != nil && !slices.Contains(q.Hosts, h.Name):
			return fmt.Errorf("%s is not the queue's", h.Name)
		case group != "" && h.Resources.Text(group) != c.host(r.placement[0].Host).Resources.Text(group):
			return fmt.Errorf("%s is in another group", h.Name)
		case i > 0 && chunk.Term < r.placement[i-1].Term:
			return fmt.Errorf("the chunks are not in the order of the select")
		}
	}
	hosts := len(r.placement.Hosts())
	if spec.Place.Arrangement == selectspec.Pack && hosts > 1 || spec.Place.Arrangement == selectspec.Scatter && hosts < len(r.placement) {
		return fmt.Errorf("it is on %d hosts", hosts)
	}
	for i, term := range spec.Select {
		if counts[i] != term.Count {
			return fmt.Errorf("it has %d chunks of term %d", counts[i], i)
		}
	}
	return nil
}

// checkReservations keeps outsiders off maintenance, and insiders within their reservation's hosts and time.
func (c *checker) checkReservations(r *checkedRun) error {
	for _, reserved := range c.reservations {
		inside, hosts := c.queueOf(r).Reservation == reserved.ID, reserved.Placement.Hosts()
		for _, name := range r.placement.Hosts() {
			if inside && (!slices.Contains(hosts, name) || r.began < reserved.Start || r.length < endless && r.began+r.length > reserved.End) {
				return fmt.Errorf("it is not inside %s", reserved.ID)
			}
			if !inside && reserved.Maintenance && slices.Contains(hosts, name) && r.began < reserved.End && r.began+r.length > reserved.Start {
				return fmt.Errorf("it runs into %s", reserved.ID)
			}
		}
	}
	return nil
}

func usesGPUs(r *checkedRun) bool {
	return slices.ContainsFunc(r.placement, func(chunk vnode.Chunk) bool { return chunk.Slices[0].GPUs > 0 })
}

func (c *checker) preempt(order *Preempt) error {
	victim := c.running[order.Job]
	j, waits := c.find(order.For)
	if victim == nil || victim.leaves || !waits {
		return fmt.Errorf("the victim does not run, or the other job does not wait")
	}
	theirs := c.queueOf(victim)
	entitled := slices.ContainsFunc(j.Choices, func(choice Choice) bool {
		ours := c.queueOf(&checkedRun{job: Job{Choices: []Choice{choice}}})
		gpus := choice.Spec.Resources.N("ngpus") > 0 || ours.WholeVnodes
		return ours.OwnedHosts > 0 && theirs.OwnedHosts == 0 || ours.Priority > theirs.Priority && (gpus || !usesGPUs(victim)) || gpus && !usesGPUs(victim)
	})
	if !entitled || order.Mode != theirs.Preemptible {
		return fmt.Errorf("the victim need not give way like that")
	}
	victim.mode, victim.paused, victim.leaves = order.Mode, victim.paused || order.Mode == "suspend", order.Mode != "suspend"
	return nil
}

// checkHosts finds any vnode, custom resource, max_per_host or reserve that is overcommitted.
func (c *checker) checkHosts() error {
	used, users, exclusive := map[string]int64{}, map[string]map[job.ID]bool{}, map[string]bool{}
	var err error
	add := func(what string, n, most int64) {
		if used[what] += n; used[what] > most {
			err = fmt.Errorf("%s: %d of %d", what, used[what], most)
		}
	}
	share := func(what string, r *checkedRun, alone bool) {
		if users[what] == nil {
			users[what] = map[job.ID]bool{}
		}
		users[what][r.job.ID], exclusive[what] = true, exclusive[what] || alone
		if exclusive[what] && len(users[what]) > 1 {
			err = fmt.Errorf("%s is not one job's alone", what)
		}
	}
	for _, r := range c.running {
		q, sharing := c.queueOf(r), r.spec().Place.Sharing
		if most, capped := q.MaxPerHost.Get("ncpus"); capped {
			for _, name := range r.placement.Hosts() {
				add(name+" cores of "+q.Name, c.held(r, name)["ncpus"], most.N)
			}
		}
		for _, chunk := range r.placement {
			h := c.host(chunk.Host)
			add(h.Name+" scratch", r.spec().Select[chunk.Term].Resources.N("scratch"), h.Resources.N("scratch"))
			for _, slice := range chunk.Slices {
				node, cores := h.Vnodes[slice.Vnode], int64(slice.CPUs)
				if r.paused {
					cores = 0
				}
				add(node.Name+" cores", cores, int64(node.CPUs))
				add(node.Name+" memory", slice.Mem, node.Mem)
				add(node.Name+" GPU", int64(slice.GPUs), 1)
				if !r.paused { // a suspended job lends its cores to anyone
					share("all of "+h.Name, r, sharing == selectspec.ExclHost)
					share(node.Name, r, sharing == selectspec.Excl)
				}
				if gpus := int64(len(h.Vnodes)); node.GPU != nil && !usesGPUs(r) && q.Preemptible == "" && q.Reservation == "" {
					add(h.Name+" shared cores", cores, gpus*(int64(node.CPUs)-h.Reserve.CPUs))
				}
			}
		}
	}
	return err
}

// held returns what the fences of some hosts would keep for a run.
func (c *checker) held(r *checkedRun, hosts ...string) map[string]int64 {
	held := map[string]int64{}
	for _, name := range hosts {
		h := c.host(name)
		for _, slice := range r.spec().HeldOn(&h.Host, r.placement) {
			held["ncpus"] += int64(slice.CPUs)
			held["ngpus"] += int64(slice.GPUs)
			held["mem"] += slice.Mem
		}
	}
	return held
}

func (c *checker) checkLimits() error {
	used := map[string]int64{}
	for _, r := range c.running {
		q, spec := c.queueOf(r), r.spec()
		amounts := c.held(r, r.placement.Hosts()...)
		amounts[""], amounts["licence"] = 1, spec.Resources.N("licence")
		limits := map[string]Limits{q.Name: q.Limits, "": c.policy.Limits}
		if q.Reservation != "" {
			delete(limits, "")
		}
		if stock, given := c.policy.Available.Get("licence"); given {
			limits["stock"] = Limits{{"licence", 'o', "", stock.N}}
		}
		if spec.MaxRunning > 0 {
			limits[fmt.Sprint(r.job.ID.Seq)] = Limits{{"", 'o', "", spec.MaxRunning}}
		}
		for scope, list := range limits {
			for _, limit := range list {
				key := fmt.Sprint(scope, limit, map[byte]string{'u': spec.User, 'g': spec.Group}[limit.Entity])
				used[key] += amounts[limit.Resource]
				if used[key] > limit.Max {
					return fmt.Errorf("limit %s is passed", key)
				}
			}
		}
	}
	return nil
}

// checkOwners takes the pool to be all hosts.
func (c *checker) checkOwners() error {
	claims, allowed, holder := map[string]int64{}, map[string]int64{"": int64(len(c.hosts))}, map[string]string{}
	for _, q := range c.policy.Queues {
		allowed[q.Name], allowed[""] = q.OwnedHosts, allowed[""]-q.OwnedHosts
	}
	for _, r := range c.running {
		q := c.queueOf(r)
		if q.OwnedHosts == 0 && (q.Preemptible != "" || q.Reservation != "" || allowed[""] == int64(len(c.hosts))) {
			continue
		} else if q.OwnedHosts == 0 {
			q.Name = ""
		}
		for _, name := range r.placement.Hosts() {
			if other, taken := holder[name]; taken && other != q.Name {
				return fmt.Errorf("%s is held by %q and %q", name, other, q.Name)
			} else if !taken {
				holder[name] = q.Name
				claims[q.Name]++
			}
			if claims[q.Name] > allowed[q.Name] && !c.lostHosts {
				return fmt.Errorf("%q holds %d hosts", q.Name, claims[q.Name])
			}
		}
	}
	return nil
}

// checkBookings sees that, when each booking begins, it and all that cannot be evicted fit the vnodes.
func (c *checker) checkBookings(now int64, bookings []Booking) error {
	firm := func(j Job) bool {
		return !slices.ContainsFunc(j.Choices, func(choice Choice) bool {
			return c.queueOf(&checkedRun{job: Job{Choices: []Choice{choice}}}).Preemptible != ""
		})
	}
	for _, at := range bookings {
		moment, cores, gpus := max(at.Start, now+1), map[string]int{}, map[string]int{}
		var placements []vnode.Placement
		for _, b := range bookings {
			if j, _ := c.find(b.Job); b.Start <= moment && moment < b.End && firm(j) {
				placements = append(placements, b.Placement)
			}
		}
		for _, r := range c.running {
			if q := c.queueOf(r); r.began+r.length > moment && q.Preemptible == "" && q.Reservation == "" {
				placements = append(placements, r.placement)
			}
		}
		for _, chunk := range slices.Concat(placements...) {
			for _, slice := range chunk.Slices {
				node := c.host(chunk.Host).Vnodes[slice.Vnode]
				cores[node.Name], gpus[node.Name] = cores[node.Name]+slice.CPUs, gpus[node.Name]+slice.GPUs
				if cores[node.Name] > node.CPUs || gpus[node.Name] > 1 {
					return fmt.Errorf("%s is overbooked when job %s is to start", node.Name, at.Job)
				}
			}
		}
	}
	return nil
}
