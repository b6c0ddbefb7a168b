package sched

import (
	"fmt"
	"testing"
)

// crowded returns a full cluster, on which each waiting job of alice's names labels of its own, and bob's job comes last.
func crowded(hosts, jobs int) *Scheduler {
	s := schedulerOf(policyOf(Queue{Name: "q"}))
	for i := range hosts {
		s.SetHost(dawn, hostOf(fmt.Sprint("h", i), 2, 1, "A100"))
	}
	s.Enqueue(dawn, jobOf(1, dawn, "q", specOf("carol", fmt.Sprint(hosts, ":ngpus=1 walltime=1000"))))
	settle(s.Pass, dawn)
	for i := range uint64(jobs) {
		s.Enqueue(dawn, jobOf(2+i, dawn, "q", specOf("alice", fmt.Sprintf("1:ngpus=1:gpu_mem=%dmb walltime=10", 1+i))))
	}
	s.Enqueue(dawn, jobOf(2+uint64(jobs), dawn, "q", specOf("bob", "1:ngpus=1 walltime=10")))
	return s
}

func passesToSettle(s *Scheduler) (passes int) {
	for more := true; more; passes++ {
		more = len(s.Pass(dawn)) > 0 || !s.Settled()
	}
	return passes
}

func TestOneUserHasOnlySoManyBookings(t *testing.T) {
	s := crowded(4, 2*mostBookingsOfUser)
	s.Enqueue(dawn, jobOf(1000, dawn, "q", specOf("alice", "1:ngpus=1:host=h1 walltime=10")))
	passesToSettle(s)
	if booked := len(s.Bookings()); booked != mostBookingsOfUser+2 { // with bob's, and the one that names its host
		t.Errorf("%d jobs are booked", booked)
	}
}

func TestManyLabelsAreMatchedWithTheHostsInSeveralPasses(t *testing.T) {
	const hosts = 500
	s := crowded(hosts, 3*maxMatches/hosts)
	passesToSettle(s)
	s.SetHost(dawn, hostOf("new", 2, 0, ""))
	if passes := passesToSettle(s); passes < 3 || passes > 5 {
		t.Errorf("it took %d passes", passes)
	}
}

func TestAHostThatAJobNamesIsExplainedByItsOwnChunk(t *testing.T) {
	s := crowded(2, 0)
	s.Enqueue(dawn, jobOf(9, dawn, "q", specOf("alice", "1:ngpus=1:host=h0+1:ngpus=1:host=h1 walltime=10")))
	passesToSettle(s)
	if found, _ := s.Explain(dawn, single(9)); len(found.Hosts) != 1 {
		t.Errorf("two hosts that are alike have the reasons %v", found.Hosts)
	}
}
