package state

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
)

// entries counts the items of every map and slice that can be reached from a state, by the field that holds them.
type entries struct {
	counts map[string]int
	seen   set[uintptr]
}

func entriesOf(s *State) map[string]int {
	e := entries{map[string]int{}, set[uintptr]{}}
	e.count("State", reflect.ValueOf(s))
	return e.counts
}

func (e entries) count(name string, v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if _, again := e.seen[v.Pointer()]; !again && !v.IsNil() {
			e.seen[v.Pointer()] = struct{}{}
			e.count(name, v.Elem())
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			e.count(v.Type().String()+"."+field.Name, value)
		}
	case reflect.Map, reflect.Slice:
		e.counts[name] += v.Len()
		for _, item := range v.Seq2() {
			e.count(name, item)
		}
	}
}

// comeAndGo gives a cluster objects and jobs that it has never had, and takes them all away again.
func (c *busyCluster) comeAndGo(random *rand.Rand, names int) {
	for range names {
		name := fmt.Sprint("n", c.lastSeq, "x")
		c.qmgr(fmt.Sprintf(`create queue %s queue_type=e,enabled=True,started=True,max_run="[u:PBS_GENERIC=1]",preemptible=requeue
create queue %[1]sr queue_type=r,enabled=True,started=True,route_destinations=%[1]s
create account %[1]s`, name))
		first := c.submit(fmt.Sprintf("queue=%sr Account_Name=%[1]s select=1:ngpus=1:gpu_mem=%dmb", name, c.lastSeq+1))
		_, _ = c.try(alice, fmt.Sprintf("queue=%s,workq Account_Name=%[1]s J=1-2 depend=afterany:%s", name, first))
		defer c.qmgr(fmt.Sprintf("delete queue %sr,%[1]s\ndelete account %[1]s", name))
	}
	for range 100 {
		c.act(random)
	}
	c.drain()
}

func TestADrainedClusterKeepsNothingOfWhatHasGone(t *testing.T) {
	const names = 30
	random, c := rand.New(rand.NewPCG(1, 0)), newBusyCluster(t)
	c.qmgr("unset server max_queued")
	round := func() map[string]int {
		c.comeAndGo(random, names)
		c.now += 3600
		c.step()
		return entriesOf(c.State)
	}
	before := round()
	round()
	for name, count := range round() {
		if count >= before[name]+names/2 {
			t.Errorf("%s has grown from %d to %d", name, before[name], count)
		}
	}
}
