package report

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
)

// maxTrace keeps the answer about a large array within one message.
const maxTrace = 4 << 20

var typedID = regexp.MustCompile(`^([RM]?\d+)(\[\d*\])?([.@].+)?$`)

// Trace returns what the logs say of a job, or nothing if they do not know it.
func (r Reader) Trace(query api.TraceQuery) ([]api.TraceLine, error) {
	parts := typedID.FindStringSubmatch(strings.TrimSpace(query.Job))
	if parts == nil {
		return nil, api.Errorf(api.BadJobID, "illegally formed job identifier: %+q", query.Job)
	}
	exact, elements := []byte(parts[1]+parts[2]+"."), []byte(parts[1]+"[")
	wholeArray := len(parts[2]) <= len("[]")
	var from int64
	if query.Days > 0 {
		year, month, day := time.Unix(r.Now, 0).Date()
		from = time.Date(year, month, day+1-query.Days, 0, 0, 0, 0, time.Local).Unix()
	}
	var lines []api.TraceLine
	size := 0
	damage, err := accounting.ReadOwn(r.Dir, from, func(entry *accounting.Entry) error {
		named := bytes.HasPrefix(entry.Job, exact) || wholeArray && bytes.HasPrefix(entry.Job, elements)
		if !named || entry.Time() < from {
			return nil
		}
		record := api.TraceLine{Job: string(entry.Job), Time: entry.Time(), Source: "A", Text: string(entry.Text)}
		fields := maps.Collect(accounting.Fields(record.Text))
		if !r.sees(fields["user"]) {
			return api.Errorf(api.Unauthorized, "Unauthorized Request: only its owner and operators can trace %s", record.Job)
		}
		if size += len(record.Text); size > maxTrace && len(lines) > 0 && wholeArray && bytes.HasPrefix(entry.Job, elements) {
			return api.Errorf(api.InvalidRequest, "the array %s[] has too many records; trace one element, such as %s", parts[1], record.Job)
		}
		told := record
		told.Source, told.Text = "S", sentence(entry.Kind, fields)
		lines = append(lines, told, record)
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(lines) == 0 && len(damage.Faults) > 0 {
		return nil, api.Errorf(api.Internal, "the logs that can be read do not know the job, but %v", damage.Faults[0])
	}
	for _, text := range damage.Texts() {
		lines = append(lines, api.TraceLine{Job: lines[len(lines)-1].Job, Time: r.Now, Source: "S", Text: "Records may be missing here: " + text})
	}
	return lines, nil
}

func sentence(kind byte, fields map[string]string) string {
	var text string
	switch kind {
	case accounting.Queued:
		text = fmt.Sprintf("Job Queued at request of %s, job name = %s, queue = %s", fields["user"], fields["jobname"], fields["queue"])
	case accounting.Started:
		text = "Job Run"
		if where := fields["exec_vnode"]; where != "" {
			text += " on exec_vnode " + where
		}
	case accounting.Deleted:
		text = "Job to be deleted at request of " + fields["requestor"]
	case accounting.Aborted:
		text = "Job aborted"
	case accounting.Rerun:
		text = "Job requeued after " + cmp.Or(fields["resources_used.walltime"], "00:00:00")
	case accounting.Ended:
		text = "Job ended without running"
		if status, ran := fields["Exit_status"]; ran {
			text = "Job ended with Exit_status=" + status
		}
	case accounting.Requested:
		text = "Reservation requested by " + fields["requestor"]
	case accounting.Confirmed:
		text = "Reservation confirmed on " + fields["nodes"]
	case accounting.Begun:
		text = "Reservation began"
	case accounting.Cancelled:
		text = "Reservation deleted at request of " + fields["requestor"]
	case accounting.Finished:
		text = "Reservation ended"
	default:
		text = "Record of kind " + string(kind)
	}
	if cause := fields["comment"]; cause != "" {
		text += ": " + cause
	}
	return text
}
