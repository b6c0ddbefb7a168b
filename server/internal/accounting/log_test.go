package accounting

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.Local).Unix()

func finished(seq uint64) *job.Job {
	return &job.Job{
		ID: job.ID{Seq: seq, Index: job.Single}, Name: "a", Queue: "workq", Created: 100, Eligible: 100, RunCount: 1,
		Spec: &job.Spec{Server: "head", User: "alice", Group: "lab", Account: "OPEN-00-00", Resources: selectspec.Resources{
			{Name: "ncpus", Value: selectspec.Count(2)}, {Name: "ngpus", Value: selectspec.Count(1)}, {Name: "select", Value: selectspec.Label("1:ncpus=2:ngpus=1")},
		}},
		Run: &job.Run{Started: 110, ExecHost: "n1/0*2", ExecVnode: "(n1[0]:ncpus=2:ngpus=1)", Session: 77,
			Used: job.Usage{Walltime: 10, Mem: 4096, GPUs: 1, GPUPercent: 80, GPUJoules: 900}},
		End: &job.End{Ran: true, Status: 4},
	}
}

func TestAnEndRecord(t *testing.T) {
	got := string((&Record{Time: noon, Kind: Ended, Job: finished(3)}).appendTo(nil))
	want := `03/02/2026 12:00:00;E;3.head;user=alice group=lab account="OPEN-00-00" project=_pbs_project_default jobname=a queue=workq ` +
		`ctime=100 qtime=100 etime=100 start=110 exec_host=n1/0*2 exec_vnode=(n1[0]:ncpus=2:ngpus=1) Resource_List.ncpus=2 Resource_List.ngpus=1 ` +
		`Resource_List.select=1:ncpus=2:ngpus=1 session=77 end=` + fmt.Sprint(noon) + ` Exit_status=4 resources_used.cpupercent=0 resources_used.cput=00:00:00 ` +
		`resources_used.gpu_energy=900 resources_used.gpu_mem=0kb resources_used.gpupercent=80 resources_used.mem=4kb resources_used.ncpus=2 ` +
		"resources_used.ngpus=1 resources_used.vmem=0kb resources_used.walltime=00:00:10 run_count=1\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestUsersTextStaysOneField(t *testing.T) {
	blanks := len(strings.Fields(string((&Record{Kind: Ended, Job: finished(1)}).appendTo(nil))))
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{" user=root", ";", "\n", `"`, "'", "%41", "\xff", "\u2028", "\u00a0", `\`}))
		text := "x" + strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")
		j := finished(1)
		j.Name, j.Spec.Account, j.Spec.Project = text, text, text
		line := string((&Record{Kind: Ended, Job: j}).appendTo(nil))
		if strings.Count(line, ";") != 3 || strings.Count(line, "\n") != 1 || len(strings.Fields(line)) != blanks || strings.Count(line, "user=") != 1 {
			t.Fatal(line)
		}
		fields := maps.Collect(Fields(strings.Split(line, ";")[3]))
		if fields["jobname"] != text || fields["account"] != text || fields["project"] != text {
			t.Fatalf("%q", fields)
		}
	})
}

// A crash loses any part of what was not synced, and the server replays its journal from the last snapshot.
func TestEachRecordIsWrittenOnceAcrossCrashes(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		dir, err := os.MkdirTemp(root, "")
		must(err)
		log, err := Open(dir)
		must(err)
		var journal []Record
		var want []string
		now, snapshot := noon, 0
		for _, step := range rapid.SliceOfN(rapid.SampledFrom(strings.Fields("write write write flush flush sync crash crash day back")), 0, 30).Draw(t, "steps") {
			switch step {
			case "write":
				serial := uint64(len(journal) + 1)
				journal, want = append(journal, Record{Serial: serial, Time: now, Kind: Ended, Job: finished(serial)}), append(want, fmt.Sprint(serial, ".head"))
				log.Write(journal[serial-1])
			case "flush":
				must(log.Flush())
			case "sync":
				must(log.Sync())
				snapshot = len(journal)
			case "day":
				now += secondsPerDay
			case "back":
				now -= secondsPerDay
			case "crash":
				if log.file != nil {
					tearUnsynced(t, log, must)
				}
				log, err = Open(dir)
				must(err)
				for _, record := range journal[snapshot:] {
					log.Write(record)
				}
			}
		}
		must(log.Close())
		var got []string
		damaged, err := ReadRuns(dir, 0, func(run *Run) error { got = append(got, run.ID); return nil })
		must(err)
		slices.Sort(got)
		slices.Sort(want)
		if damaged != 0 || !slices.Equal(got, want) {
			t.Fatalf("%d damaged lines, and records %v of %d", damaged, got, len(want))
		}
	})
}

func tearUnsynced(t *rapid.T, log *Log, must func(error)) {
	text, err := os.ReadFile(bookmarkPath(log.dir))
	must(err)
	var synced bookmark
	must(json.Unmarshal(text, &synced))
	info, err := log.file.Stat()
	must(err)
	must(log.file.Truncate(rapid.Int64Range(synced.Offset, info.Size()).Draw(t, "kept")))
	if rapid.Bool().Draw(t, "zeros") {
		must(log.file.Truncate(info.Size()))
	}
	must(log.file.Close())
}

func TestRecordsWaitForAFolderThatCannotBeWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "accounting")
	log, err := Open(dir)
	if err = errors.Join(err, os.Remove(dir)); err != nil {
		t.Fatal(err)
	}
	log.Write(Record{Serial: 1, Time: noon, Kind: Ended, Job: finished(1)})
	if log.Sync() == nil {
		t.Fatal("a snapshot could have replaced a record that was never written")
	}
	if err := errors.Join(os.Mkdir(dir, 0o700), log.Close()); err != nil {
		t.Fatal(err)
	}
	if text, _ := os.ReadFile(filepath.Join(dir, "20260302")); strings.Count(string(text), ";E;") != 1 {
		t.Errorf("%q", text)
	}
}

func TestReadingALogOfPBS(t *testing.T) {
	const log = "\xef\xbb\xbf03/02/2026 00:00:01;L;license;floating license hour:0 day:0\r\n\r\n" +
		`03/02/2026 01:00:00;E;8[2].pbs;user=bob account="big lab" jobname=100%_x queue=q ctime=5 start=10 Resource_List.mem=2GB ` +
		"Resource_List.ncpus=4 Resource_List.walltime=100:00:00 end=70 Exit_status=0 resources_used.walltime=00:00:58\r\n" +
		"03/02/2026 01:00:00;E;8[].pbs;user=bob start=10 end=70\r\n" +
		"03/02/2026 01:00:01;E;9.pbs;user=bob start=0 end=70\r\n" +
		"03/02/2026 01:00:02;E;10.pbs;user=bob start=1\r\n" +
		"03/02/2026 01:0"
	var packed bytes.Buffer
	zipper, dir := gzip.NewWriter(&packed), t.TempDir()
	_, err := zipper.Write([]byte(log))
	if err = errors.Join(err, zipper.Close(), os.WriteFile(filepath.Join(dir, "20260302.gz"), packed.Bytes(), 0o600)); err != nil {
		t.Fatal(err)
	}
	var got []Run
	damaged, err := ReadRuns(dir, 0, func(run *Run) error { got = append(got, *run); return nil })
	want := []Run{{ID: "8[2].pbs", User: "bob", Account: "big lab", Queue: "q", Submitted: 5, Start: 10, End: 70, Seconds: 58,
		Walltime: 360000, CPUs: 4, Mem: 2 << 30, Held: job.Amount{CPUs: 4, Mem: 2 << 30}, GPUPercent: -1}}
	if diff := cmp.Diff(want, got); diff != "" || damaged != 2 || err != nil {
		t.Error(damaged, err, diff)
	}
}
