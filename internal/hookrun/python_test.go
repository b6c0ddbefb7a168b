package hookrun

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kerf-hpc/kerf/hooks"
	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/momapi"
)

func withCluster(request Request) Request {
	record := func(name string, typed ...string) attr.Record {
		return attr.Record{Name: name, Attrs: Altered(settings(typed...), nil)}
	}
	objects := map[api.Object][]attr.Record{
		api.Server: {record("head", "default_queue=qgpu")},
		api.Queue:  {record("qgpu", "queue_type=Execution", "enabled=False", "resources_max.walltime=04:00:00"), record("short", "enabled=True")},
		api.Vnode:  {record("n1[0]", "state=down,offline", "comment=fan", "resources_available.mem=4gb")},
		api.Node:   {record("n1", "state=free")},
		Jobs:       {record("1.head", "job_state=R", "queue=short", "Job_Owner=bob@login"), record("2.head", "job_state=Q", "queue=qgpu")},
	}
	request.Lookup = func(object api.Object, name string) (found []attr.Record, _ error) {
		for _, record := range objects[object] {
			if name == "" || name == record.Name {
				found = append(found, record)
			}
		}
		return found, nil
	}
	return request
}

func TestWhatAHookReads(t *testing.T) {
	r := newRig(t)
	request := withCluster(submission("job_name=007", "Resource_List.NGPUS=2", "Resource_List.mem=4GB", "Resource_List.walltime=90",
		"Resource_List.select=2:NCPUS=4", "Rerunable=n", "Execution_Time=1800000000", "Hold_Types=u"))
	for truth := range strings.Lines(`e.type is pbs.QUEUEJOB is pbs.HOOK_EVENT_QUEUEJOB != pbs.MOVEJOB and __name__ == "builtins"
(e.requestor, e.hook_name, e.alarm, s.name) == ("alice", "rule", 30, "head")
(j.id, j.queue, j.Job_Name, j.project, j.interactive, j.Rerunable) == ("", "", "007", None, None, False)
j.Execution_Time == 1800000000 and j.Hold_Types + pbs.hold_types("o") - "u" == "o"
j.Variable_List["B"] == "x,y" and str(j.Variable_List) == "A=1,B=x,y"
R["ngpus"] == R.ngpus == 2 and R["ncpus"] is R["soft_walltime"] is None and "ncpus" not in R.keys() and "mem" in R
R["mem"] == pbs.size("4096mb") > pbs.size("900mb") > 0 and str(R["mem"] + pbs.size("1mb")) == "4097mb"
pbs.size_to_kbytes(pbs.size("1kw")) == 8 and str(sum([pbs.size("1gb")] * 2)) == "2gb"
R["walltime"] == 90 < pbs.duration("1:31") and str(R["walltime"]) == "00:01:30"
repr(R["select"]) == "2:ncpus=4" and isinstance(R["select"], pbs.select)
pbs.select("5:ncpus=3+ncpus=2+2:mem=3gb").increment_chunks("50%") == "7:ncpus=3+2:ncpus=2+3:mem=3gb"
[(c.vnode_name, c.chunk_resources["ngpus"]) for c in pbs.exec_vnode("(a[0]:ngpus=1+a[1]:mem=1kb)").chunks] == [("a[0]", 1), ("a[1]", None)]
s.default_queue.name == "qgpu" and s.default_queue.resources_max["walltime"] == 4 * 3600
s.queue("qgpu").enabled is False and s.queue("qgpu").queue_type == pbs.QTYPE_EXECUTION and s.queue("no") is s.queue("") is None
[q.name for q in s.queues()] == ["qgpu", "short"] and s.queue("short").resources_max["mem"] is None
[(x.id, x.job_state) for x in s.queue("short").jobs()] == [("1.head", pbs.JOB_STATE_RUNNING)] and s.job("9.head") is None
[x.id for x in s.jobs(username="bob")] == ["1.head"]
s.vnode("n1[0]").state == pbs.ND_OFFLINE | pbs.ND_DOWN and s.vnode("n1").state == pbs.ND_FREE and s.vnode("n2") is None
[v.resources_available["mem"] for v in s.vnodes()] == [pbs.size("4gb")]
not hasattr(j.queue, "name") and not hasattr(e, "job_o") and getattr(pbs, "nothing", 1) == 1`) {
		if result := r.run(request, hookOf("j, s = e.job, pbs.server(); R = j.Resource_List\nassert "+truth)); result.Rejection != "" {
			t.Errorf("%s%s", truth, result.Rejection)
		}
	}
}

func TestWhatAHookChanges(t *testing.T) {
	r := newRig(t)
	launch, alter, run := onNode(hooks.ExecJobLaunch), submission("Resource_List.walltime=60"), submission()
	launch.Env, launch.Argv = []string{"KEPT=\xff", "GONE=1"}, []string{"/bin/sh", "-l"}
	alter.Event, alter.JobID, alter.OldJob = hooks.ModifyJob, "7.head", Altered(settings("Resource_List.walltime=30"), nil)
	run.Event = hooks.RunJob
	for _, c := range []struct {
		request Request
		source  string
		want    Result
	}{
		{withCluster(submission("Job_Name=a", "project=p")), `
e.job.queue = pbs.server().queue("short")
e.job.Job_Name, e.job.project, e.job.Rerunable, e.job.Output_Path = "a", None, False, "login:/out"
e.job.Resource_List["place"] = pbs.place("scatter:excl")
e.job.Variable_List["N"] = 4`,
			Result{Settings: settings("project", "Output_Path=/out", "Rerunable=False", "Resource_List.place=scatter:excl", "queue=short"), Variables: Edits{"N=4"}}},
		{submission(), "e.job.Job_Name = 'x'\ne.reject('no\\x1b[2J')", Result{Rejection: "no [2J", Hook: "rule"}},
		{submission(), "try: e.reject()\nexcept SystemExit: pass", Result{Rejection: "queuejob request rejected by 'rule'", Hook: "rule"}},
		{alter, "e.job.Resource_List.walltime = min(e.job.Resource_List.walltime, e.job_o.Resource_List.walltime)",
			Result{Settings: settings("Resource_List.walltime=00:00:30")}},
		{run, "e.job.Hold_Types = pbs.hold_types('u')\ne.reject('later')", Result{Rejection: "later", Hook: "rule", Settings: settings("Hold_Types=u")}},
		{launch, "e.env['ID'], e.env['GONE'], e.progname = e.job.id, None, '/bin/bash'\ne.argv.append('-x')",
			Result{Env: []string{"KEPT=\xff", "ID=7.head"}, Argv: []string{"/bin/bash", "-l", "-x"}}},
		{onNode(hooks.ExecJobBegin), "v = e.vnode_list['n1[1]']; v.state = pbs.ND_OFFLINE; v.comment = 'hot'\ne.job.delete()\ne.reject('bad')",
			Result{Rejection: "bad", Hook: "rule", Delete: true, Vnodes: []VnodeChange{{"n1[1]", true, "hot"}}}},
		{onNode(hooks.ExecJobEpilogue), "if e.job.in_ms_mom(): out = open(e.job.stdout_file(), 'a'); out.write('used little')", Result{Stdout: "used little"}},
	} {
		if diff := cmp.Diff(c.want, r.run(c.request, hookOf(c.source)), cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s\n%s", c.source, diff)
		}
	}
}

func TestWhatAHookSaysIsLogged(t *testing.T) {
	r := newRig(t)
	r.run(submission(), hookOf("pbs.logmsg(pbs.LOG_WARNING, 'one\\ntwo'); pbs.logmsg(pbs.EVENT_DEBUG3, 'hidden'); print('three')"))
	log := r.log.String()
	if !strings.Contains(log, `text="one\ntwo"`) || !strings.Contains(log, "text=three") || strings.Count(log, "\n") != 2 {
		t.Error(log)
	}
}

func example(t *testing.T, name, config string) momapi.Hook {
	source, err := os.ReadFile(filepath.Join("..", "..", "hooks", "examples", name+".py"))
	if err != nil {
		t.Fatal(err)
	}
	return momapi.Hook{Name: name, Events: Events(), Enabled: true, ContentType: Python, Source: source, Config: []byte(config)}
}

func TestTheSubmissionRuleExample(t *testing.T) {
	r, hook := newRig(t), example(t, "gpu_rule", `{"walltime": "01:00:00"}`)
	for typed, want := range map[string]string{
		"Resource_List.select=2:ncpus=4":                  "rejected",
		"Resource_List.select=1:ngpus=0":                  "rejected",
		"queue=short,qgpu":                                "rejected",
		"queue=short":                                     "[]",
		"Resource_List.select=1:ncpus=1+1:NGPUS=2":        "[{Resource_List walltime 0 01:00:00}]",
		"Resource_List.ngpus=1 Resource_List.walltime=60": "[]",
	} {
		result := r.run(withCluster(submission(strings.Fields(typed)...)), hook)
		got := fmt.Sprint(result.Settings) + result.Rejection
		if strings.HasPrefix(result.Rejection, "qgpu is for GPU jobs") {
			got = "rejected"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", typed, got, want)
		}
	}
}

func TestTheScratchExample(t *testing.T) {
	r, root, outside := newRig(t), t.TempDir(), t.TempDir()
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	hook, folder := example(t, "scratch", fmt.Sprintf(`{"root": %q}`, root)), filepath.Join(root, "7.head")
	begun := r.run(onNode(hooks.ExecJobBegin, "euser="+me.Username), hook)
	if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != 0o700 || !cmp.Equal(begun.Variables, Edits{"SCRATCH=" + folder}) {
		t.Fatal(info, err, begun)
	}
	if err := os.Symlink(outside, filepath.Join(folder, "link")); err != nil {
		t.Fatal(err)
	}
	ended := r.run(onNode(hooks.ExecJobEnd), hook)
	_, gone := os.Stat(folder)
	if _, kept := os.Stat(outside); gone == nil || kept != nil || ended.Rejection != "" {
		t.Error(gone, kept, ended)
	}
}

func TestTheHealthExample(t *testing.T) {
	r := newRig(t)
	for _, step := range []struct {
		config string
		want   []VnodeChange
	}{
		{`{"/": "0b"}`, nil},
		{`{"/": "900pb", "/no/such": "1b"}`, []VnodeChange{{"n1", true, "health: / has less than 900pb free; /no/such is missing"}}},
		{`{"/": "0b"}`, []VnodeChange{{Name: "n1"}}},
		{`{"/": "0b"}`, nil},
	} {
		result := r.run(onNode(hooks.ExecHostPeriodic), example(t, "health", step.config))
		if diff := cmp.Diff(Result{Vnodes: step.want}, result); diff != "" {
			t.Error(step.config, diff)
		}
	}
}
