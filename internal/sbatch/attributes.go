package sbatch

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-hpc/kerf/internal/job"
)

// rename is for an option whose value means the same to qsub.
func (t *translator) rename(name, flag string) {
	o, given := t.take(name)
	switch {
	case o.value != "":
		t.add(flag, o.value)
	case given:
		t.unreadable(o)
	}
}

func (t *translator) name() {
	if o, _ := t.take("job-name"); o.value != "" {
		t.add("-N", strings.Join(strings.Fields(o.value), "_"))
	}
}

func (t *translator) array() {
	o, given := t.take("array")
	if !given {
		return
	}
	indices, _, _ := strings.Cut(o.value, "%")
	if _, err := job.ParseIndices(indices); err != nil {
		t.unreadable(o)
		return
	}
	t.add("-J", strings.TrimSuffix(o.value, "%0")) // which is no limit
}

func (t *translator) dependencies() {
	o, given := t.take("dependency")
	if !given {
		return
	}
	if strings.Contains(o.value, "?") {
		t.lacks(o, "a job waits for all of its dependencies")
		return
	}
	var clauses []string
	for clause := range strings.SplitSeq(o.value, ",") {
		fields := strings.Split(clause, ":")
		if isNumber(fields[0]) {
			fields = slices.Insert(fields, 0, "afterany")
		}
		kind, jobs := fields[0], fields[1:]
		onlyWholeJobs := len(jobs) > 0 && !slices.ContainsFunc(jobs, func(id string) bool { return !isNumber(id) })
		if onlyWholeJobs && slices.Contains([]string{"after", "afterany", "afterok", "afternotok"}, kind) {
			clauses = append(clauses, strings.Join(fields, ":"))
		} else {
			t.lacks(o.with(clause), "-W depend takes after, afterok, afternotok and afterany, with the ids of whole jobs")
		}
	}
	if len(clauses) > 0 {
		t.add("-W", "depend="+strings.Join(clauses, ","))
	}
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 63)
	return err == nil
}

// mailPoints has "e" for FAIL, since "a" is only for a job that the system ends, and not for a script that fails.
var mailPoints = map[string]string{
	"BEGIN": "b", "END": "e", "FAIL": "ae", "ALL": "abe", "TIME_LIMIT": "a", "INVALID_DEPEND": "a", "ARRAY_TASKS": "j", "NONE": "",
}

func (t *translator) mail() {
	defer t.rename("mail-user", "-M")
	o, given := t.take("mail-type")
	if !given {
		return
	}
	kinds := strings.Split(strings.ToUpper(o.value), ",")
	var points []byte
	for _, kind := range kinds {
		letters, known := mailPoints[kind]
		if !known {
			t.lacks(o.with(kind), "")
		}
		points = append(points, letters...)
	}
	if slices.Contains(kinds, "FAIL") && !slices.Contains(kinds, "END") && !slices.Contains(kinds, "ALL") {
		t.lacks(o.with("FAIL"), "-m ae also mails when the job succeeds, and -m a only when the system ends it")
	}
	slices.Sort(points)
	letters := string(slices.Compact(points))
	if letters == "" || letters == "j" {
		letters = "n"
	}
	t.add("-m", letters)
}

// signal reads [B:]SIGNAL[@SECONDS].
func (t *translator) signal() {
	const usualLead = "60"
	o, given := t.take("signal")
	if !given {
		return
	}
	unscoped := o.value[strings.IndexByte(o.value, ':')+1:]
	name, lead, _ := strings.Cut(unscoped, "@")
	lead = cmp.Or(lead, usualLead)
	if _, err := job.ParseSignal(name); err != nil || !isNumber(lead) {
		t.unreadable(o)
		return
	}
	t.add("-W", "warn="+name+"@"+lead)
	t.note("warn signals the script and all that it has started, so each must catch or ignore %s", name)
}

func (t *translator) switches() {
	for _, same := range []struct{ name, flag, value string }{
		{"hold", "-h", ""}, {"requeue", "-r", "y"}, {"no-requeue", "-r", "n"}, {"wait", "-W", "block=true"},
	} {
		if _, given := t.take(same.name); given {
			t.add(same.flag, same.value)
		}
	}
	// qsub does what these ask for anyway.
	for _, name := range []string{"get-user-env", "oversubscribe", "parsable", "quiet"} {
		t.take(name)
	}
}

// environment follows Slurm in passing on all variables, unless --export says otherwise.
func (t *translator) environment() {
	o, given := t.take("export")
	all := !given
	var named []string
	for item := range strings.SplitSeq(o.value, ",") {
		switch strings.ToUpper(item) {
		case "ALL":
			all = true
		case "NONE", "NIL", "":
		default:
			named = append(named, item)
		}
	}
	if all {
		t.add("-V", "")
	}
	if len(named) > 0 {
		t.add("-v", strings.Join(named, ","))
	}
}
