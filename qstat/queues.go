package qstat

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/render"
)

// showObjects prints queues or the server: whole with -f, and else as a table.
func (in *invocation) showObjects(kind api.Object, title string, table func(api.ObjectPage) []byte) error {
	query := api.ObjectQuery{Object: kind}
	for _, operand := range in.operands {
		name, server, _ := strings.Cut(operand, "@")
		if kind == api.Server {
			name, server = "", cmp.Or(server, name)
		}
		if err := cmdline.CheckServer(in.conn, server); err != nil {
			return err
		}
		if name != "" {
			query.Names = append(query.Names, name)
		}
	}
	all, err := cmdline.Records(in.conn, query)
	if err != nil {
		return err
	}
	if in.full {
		err = cmdline.PrintRecords(in.listing(title, title+": "), all.Server, all.Records)
	} else if len(all.Records) > 0 {
		err = cmdline.Print(table(all))
	}
	return cmp.Or(err, cmdline.Refusals("qstat", all.Errors))
}

func (in *invocation) showQueues() error      { return in.showObjects(api.Queue, "Queue", in.queueTable) }
func (in *invocation) showQueueLimits() error { return in.showObjects(api.Queue, "Queue", limitTable) }
func (in *invocation) showServer() error      { return in.showObjects(api.Server, "Server", in.serverTable) }

// stateCounts reads state_count: "Transit:0 Queued:1 ...".
func stateCounts(attrs attr.List) map[string]int {
	counts := map[string]int{}
	for field := range strings.FieldsSeq(attrs.Get("state_count", "")) {
		state, count, _ := strings.Cut(field, ":")
		counts[state], _ = strconv.Atoi(count)
	}
	return counts
}

func countCells(attrs attr.List) []string {
	counts := stateCounts(attrs)
	var cells []string
	for _, state := range []string{"Queued", "Running", "Held", "Waiting", "Transit", "Exiting"} {
		cells = append(cells, strconv.Itoa(counts[state]))
	}
	return cells
}

// mostRunning returns the limit on all running jobs together, or "".
func mostRunning(attrs attr.List) string {
	_, limit, _ := strings.Cut(attrs.Get("max_run", ""), "o:PBS_ALL=")
	limit, _, _ = strings.Cut(limit, "]")
	return cmp.Or(limit, attrs.Get("max_running", ""))
}

func choose(attrs attr.List, name, ifTrue, ifFalse string) string {
	if attrs.Get(name, "") == "True" {
		return ifTrue
	}
	return ifFalse
}

// nameWidth is that of the first column of -Q and -B.
func (in *invocation) nameWidth() int {
	if in.Bool("w") {
		return 30
	}
	return 16
}

func (in *invocation) queueTable(all api.ObjectPage) []byte {
	width := in.nameWidth()
	buf := fmt.Appendf(nil, "%-*s   Max   Tot Ena Str   Que   Run   Hld   Wat   Trn   Ext Type\n"+
		"%s ----- ----- --- --- ----- ----- ----- ----- ----- ----- ----\n", width, "Queue", strings.Repeat("-", width))
	for _, queue := range all.Records {
		a := queue.Attrs
		cells := []string{queue.Name, cmp.Or(mostRunning(a), "0"), cmp.Or(a.Get("total_jobs", ""), "0"), choose(a, "enabled", "yes", "no"), choose(a, "started", "yes", "no")}
		cells = append(append(cells, countCells(a)...), a.Get("queue_type", ""))
		buf = append(render.Columns{-width, 5, 5, 3, 3, 5, 5, 5, 5, 5, 5, -4}.Append(buf, cells...), '\n')
	}
	return buf
}

func (in *invocation) serverTable(all api.ObjectPage) []byte {
	width := in.nameWidth()
	buf := fmt.Appendf(nil, "%-*s   Max   Tot   Que   Run   Hld   Wat   Trn   Ext Status\n"+
		"%s ----- ----- ----- ----- ----- ----- ----- ----- -----------\n", width, "Server", strings.Repeat("-", width))
	for _, server := range all.Records {
		a := server.Attrs
		cells := []string{server.Name, cmp.Or(mostRunning(a), "0"), cmp.Or(a.Get("total_jobs", ""), "0")}
		cells = append(append(cells, countCells(a)...), a.Get("server_state", ""))
		buf = append(render.Columns{-width, 5, 5, 5, 5, 5, 5, 5, 5, -10}.Append(buf, cells...), '\n')
	}
	return buf
}

func limitTable(all api.ObjectPage) []byte {
	buf := []byte("\nserver: " + all.Server + "\n\n" +
		"Queue            Memory CPU Time Walltime Node   Run   Que   Lm  State\n" +
		"---------------- ------ -------- -------- ---- ----- ----- ----  -----\n")
	var allRunning, allQueued int
	for _, queue := range all.Records {
		a, counts := queue.Attrs, stateCounts(queue.Attrs)
		running, queued := counts["Running"]+counts["Exiting"], counts["Queued"]+counts["Held"]+counts["Waiting"]
		allRunning, allQueued = allRunning+running, allQueued+queued
		most := func(resource, unset string) string { return cmp.Or(a.Get("resources_max", resource), unset) }
		buf = render.Columns{-16, 6, 8, 8, 4, 5, 5, 4, 3, 1}.Append(buf, queue.Name,
			most("mem", "--  "), most("cput", "--   "), most("walltime", "--   "), most("nodect", none),
			strconv.Itoa(running), strconv.Itoa(queued), cmp.Or(mostRunning(a), "--"), choose(a, "enabled", "E", "D"), choose(a, "started", "R", "S"))
		buf = append(buf, '\n')
	}
	return fmt.Appendf(buf, "%58s\n%52d %5d\n", "----- -----", allRunning, allQueued)
}
