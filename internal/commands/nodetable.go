package commands

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/render"
	selectspec "github.com/kerf-hpc/kerf/select"
)

// nodeTable is one of the two tables of pbsnodes -S.
type nodeTable struct {
	header string
	// columns has a width for the node's name and for each of names. The last cell is never cut.
	columns render.Columns
	names   []string
	summary func(node attr.List) attr.List // the values of those names, as -F shows them
}

func (t *nodeTable) text(nodes []attr.Record, whole bool) []byte {
	buf := []byte(t.header)
	for _, node := range nodes {
		summary, cells := t.summary(node.Attrs), []string{node.Name}
		for _, name := range t.names {
			cells = append(cells, cmp.Or(summary.Get(name, ""), "--"))
		}
		if last := len(cells) - 1; t.names[last-1] == "jobs" {
			cells[last] = withoutServers(cells[last])
		}
		columns := t.columns
		if whole {
			columns = columns.Widened(cells)
		}
		buf = append(columns.Append(buf, cells...), '\n')
	}
	return buf
}

func withoutServers(list string) string {
	ids := strings.Split(list, ",")
	for i, id := range ids {
		ids[i], _, _ = strings.Cut(id, ".")
	}
	return strings.Join(ids, ",")
}

// summaryOf begins a summary. PBS calls the state State here, and Open OnDemand looks for state.
func summaryOf(node attr.List) (summary attr.List) {
	summary.AddText("State", node.Get("state", ""))
	summary.AddText("state", node.Get("state", ""))
	return summary
}

func hardwareTable() *nodeTable {
	return &nodeTable{
		header: "vnode           state           OS       hardware host            queue        mem     ncpus   nmics   ngpus  comment\n" +
			"--------------- --------------- -------- -------- --------------- ---------- -------- ------- ------- ------- ---------\n",
		columns: render.Columns{-15, -15, -8, -8, -15, -10, 8, 7, 7, 7, 0},
		names:   []string{"State", "OS", "hardware", "host", "queue", "Memory", "ncpus", "nmics", "ngpus", "comment"},
		summary: func(node attr.List) attr.List {
			summary := summaryOf(node)
			for _, label := range []string{"OS", "hardware", "host"} {
				summary.AddText(label, cmp.Or(node.Get("resources_available", label), "--"))
			}
			summary.AddText("queue", cmp.Or(node.Get("queue", ""), "--"))
			summary.AddText("Memory", roughSize(amount(node, "resources_available", "mem")))
			for _, resource := range []string{"ncpus", "nmics", "ngpus"} {
				summary.AddNumber(resource, amount(node, "resources_available", resource))
			}
			summary.AddText("comment", cmp.Or(node.Get("comment", ""), "--"))
			return summary
		},
	}
}

func jobsTable(conn *client.Conn) (*nodeTable, error) {
	suspended := map[string]bool{}
	for page, err := range client.Jobs(conn, api.JobQuery{States: "S", Subjobs: true}) {
		if err != nil {
			return nil, err
		}
		for _, j := range page.Jobs {
			suspended[j.ID.On(page.Server)] = true
		}
	}
	return &nodeTable{
		header: "                                                        mem       ncpus   nmics   ngpus\n" +
			"vnode           state           njobs   run   susp      f/t        f/t     f/t     f/t   jobs\n" +
			"--------------- --------------- ------ ----- ------ ------------ ------- ------- ------- -------\n",
		columns: render.Columns{-15, -15, 6, 5, 6, 12, 7, 7, 7, 0},
		names:   []string{"State", "Total Jobs", "Running Jobs", "Suspended Jobs", "mem f/t", "ncpus f/t", "nmics f/t", "ngpus f/t", "jobs"},
		summary: func(node attr.List) attr.List { return jobsSummary(node, suspended) },
	}, nil
}

func jobsSummary(node attr.List, suspended map[string]bool) attr.List {
	summary, jobs, paused := summaryOf(node), jobsOn(node), 0
	for _, id := range jobs {
		if suspended[id] {
			paused++
		}
	}
	summary.AddNumber("Total Jobs", int64(len(jobs)))
	summary.AddNumber("Running Jobs", int64(len(jobs)-paused))
	summary.AddNumber("Suspended Jobs", int64(paused))
	for _, resource := range []string{"mem", "ncpus", "nmics", "ngpus"} {
		total := amount(node, "resources_available", resource)
		free := max(total-amount(node, "resources_assigned", resource), 0)
		if resource == "mem" {
			summary.AddText("mem f/t", roughSize(free)+"/"+roughSize(total))
		} else {
			summary.AddText(resource+" f/t", fmt.Sprintf("%d/%d", free, total))
		}
	}
	for _, id := range jobs {
		summary.Add("jobs", "", attr.Item, id)
	}
	return summary
}

// amount returns a count, or a size in bytes. It is 0 for a resource that the node lacks.
func amount(node attr.List, name, resource string) int64 {
	size, _ := selectspec.ParseSize(node.Get(name, resource))
	return size.Bytes
}

// roughSize rounds down to the unit that leaves at most four digits, or a larger one that loses nothing.
func roughSize(n int64) string {
	units := []string{" b", "kb", "mb", "gb", "tb", "pb"}
	for len(units) > 1 && (n >= 10000 || n > 0 && n%1024 == 0) {
		n, units = n/1024, units[1:]
	}
	return strconv.FormatInt(n, 10) + units[0]
}
