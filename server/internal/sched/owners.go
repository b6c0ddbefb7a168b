package sched

import (
	"fmt"
	"slices"
	"strings"
)

// tenant may have so many hosts of a pool at once, whichever they are, and shares none with another tenant.
// Each owner is one. The guests that cannot be evicted are together one more, entitled to the hosts that nobody owns;
// that is what keeps enough hosts clear for every owner.
type tenant struct {
	owner  *queue // nil for the guests
	hosts  []*host
	owners []*tenant // of the guests: those whose pool it is
}

// tenantOf returns whom a queue's hold on a host counts against, if anybody. A nil queue is a reservation.
func tenantOf(q *queue, h *host) *tenant {
	switch {
	case h.guests == nil:
		return nil
	case q == nil:
		return h.guests
	case q.tenant != nil:
		return q.tenant
	case q.Preemptible != "" || q.Reservation != "":
		return nil
	}
	return h.guests
}

// formPools finds the pools. Owners whose hosts overlap share one.
func (s *Scheduler) formPools() {
	s.pooled = true
	for _, h := range s.hosts {
		h.guests = nil
	}
	for _, q := range s.owners {
		d := s.domainFor(q, nil)
		s.refresh(d)
		q.tenant = &tenant{owner: q, hosts: d.hosts}
		guests := &tenant{}
		for _, h := range d.hosts {
			joining := []*host{h}
			if h.guests == guests {
				continue
			} else if h.guests != nil {
				joining, guests.owners = h.guests.hosts, append(guests.owners, h.guests.owners...)
			}
			for _, member := range joining {
				member.guests, guests.hosts = guests, append(guests.hosts, member)
			}
		}
		guests.owners = append(guests.owners, q.tenant)
	}
}

// checkOwners reports owners who own more hosts than they have between them.
func (s *Scheduler) checkOwners() error {
	var pools []*tenant
	for _, q := range s.owners {
		pools = append(pools, q.tenant)
	}
	owners := slices.Clone(pools)
	for _, h := range s.hosts {
		if h.guests != nil && !slices.Contains(pools, h.guests) {
			pools = append(pools, h.guests)
		}
	}
	for _, pool := range pools {
		member := map[*host]bool{}
		for _, h := range pool.hosts {
			member[h] = true
		}
		var owned int64
		var claims []string
		for _, t := range owners {
			if !slices.ContainsFunc(t.hosts, func(h *host) bool { return !member[h] }) {
				owned, claims = owned+t.owner.OwnedHosts, append(claims, fmt.Sprintf("%s %d", t.owner.Name, t.owner.OwnedHosts))
			}
		}
		if owned > int64(len(pool.hosts)) {
			return fmt.Errorf("owned_hosts add up to %d (%s) in a pool of %d hosts; own fewer, or widen the queues' hosts",
				owned, strings.Join(claims, ", "), len(pool.hosts))
		}
	}
	return nil
}

// keptBy reports whether a tenant's runs hold a host at least until some moment.
func (h *host) keptBy(t *tenant, until int64) bool {
	return slices.ContainsFunc(h.runs, func(k hold) bool { return k.to >= until && tenantOf(k.by.queue, h) == t })
}

// tenancy notes whether the host is another tenant's, or would be a new one for the job's.
func (t *trial) tenancy(r *room) {
	own := tenantOf(t.class.queue, r.host)
	if own == nil {
		return
	}
	has, lasts := false, false
	for _, k := range t.s.scratch.sights {
		switch holder := tenantOf(k.by.queue, r.host); {
		case holder != nil && holder != own:
			r.rival = holder
		case holder == own:
			has, lasts = true, lasts || k.by.run != nil && k.to >= t.to
		}
	}
	// A tenant may be over its number, through a booking or a host that has come back. It then prolongs no claim.
	if !has || !lasts && t.claimsLeft(own) < 0 {
		r.tenant = own
	}
}

// claimsLeft returns how many more hosts a tenant may take. One that is out of service costs it nothing.
func (t *trial) claimsLeft(own *tenant) int64 {
	left, known := t.claims[own]
	if known {
		return left
	}
	if own.owner != nil {
		left = own.owner.OwnedHosts
	}
	for _, owner := range own.owners {
		left -= owner.owner.OwnedHosts
	}
	for _, h := range own.hosts {
		if h.down() && !t.ideal {
			continue
		}
		if own.owner == nil {
			left++
		}
		if t.hasClaim(own, h) {
			left--
		}
	}
	if t.claims == nil {
		t.claims = map[*tenant]int64{}
	}
	t.claims[own] = left
	return left
}

func (t *trial) hasClaim(own *tenant, h *host) bool {
	for i := range h.runs {
		if k := &h.runs[i]; tenantOf(k.by.queue, h) == own && (t.from == t.now || k.to > t.from) && k.by != t.ignored {
			return true
		}
	}
	for i := range h.plans {
		k := &h.plans[i]
		maintenance := k.by.reservation != nil && k.by.reservation.Maintenance
		if k.from < t.to && k.to > t.from && tenantOf(k.by.queue, h) == own && !maintenance && t.heeds(k.by) {
			return true
		}
	}
	return false
}
