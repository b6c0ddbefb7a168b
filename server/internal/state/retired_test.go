package state

import (
	"strings"
	"testing"
)

func TestAReturningHostLosesTheSettingsThatWereDeletedMeanwhile(t *testing.T) {
	c := newCluster(t, `create resource color type=string,flag=h
create resource rack type=string,flag=h
create queue owned queue_type=e
set node n2 resources_available.color=red,resources_available.rack=a,queue=owned`)
	c.RetireHost(c.now, "n2")
	c.qmgr("delete queue owned\ndelete resource color")
	hardware := emulated("n2", 2)
	c.ReportHost(c.now, HostNews{Name: "n2", Hardware: &hardware, Up: true})
	node := c.Host("n2").Node
	if node.Resources.Has("color") || !node.Resources.Has("rack") || !node.Offline || !strings.Contains(node.Comment, "queue owned was deleted") {
		t.Errorf("it has %+v", node)
	}
	c.qmgr("set node n2 state=free")
}
