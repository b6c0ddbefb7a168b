package history

import (
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(filepath.Join(dir, "history.db"), slog.New(slog.DiscardHandler))
	must(t, err)
	return store
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func over(seq uint64, index int32, user string, end int64) *job.Job {
	j := &job.Job{ID: job.ID{Seq: seq, Index: index}, Spec: &job.Spec{User: user}, End: &job.End{Time: end}}
	if index == job.WholeArray {
		j.Array = &job.Array{Submitted: "0-7"}
	}
	return j
}

func expect(t *testing.T, want ...string) func([]*job.Job, error) {
	return func(jobs []*job.Job, err error) {
		t.Helper()
		var got []string
		for _, j := range jobs {
			got = append(got, j.ID.String())
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestJobsAreFoundByNumberAndByUserAfterARestart(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir)
	store.Add(over(300, job.Single, "al", 10), over(2, job.WholeArray, "alice", 30), over(2, 7, "alice", 5), over(2, 0, "alice", 5), over(1, job.Single, "bob", 20))
	if j, err := store.Job(job.ID{Seq: 2, Index: 7}); j == nil {
		t.Errorf("a job is missing before it is written: %v", err)
	}
	must(t, store.Close())
	store = open(t, dir)
	defer store.Close()

	expect(t, "1", "2[]", "300")(store.Jobs(0, nil, 10))
	expect(t, "2[]")(store.Jobs(2, nil, 1))
	expect(t, "300")(store.Jobs(0, []string{"al"}, 10))
	expect(t, "1", "2[]")(store.Jobs(0, []string{"alice", "bob", "alice", "al"}, 2))
	expect(t, "2[7]")(store.Elements(job.ID{Seq: 2, Index: 1}, 10))

	must(t, store.Expire(21))
	expect(t, "2[]")(store.Jobs(0, []string{"al", "alice", "bob"}, 10))
	expect(t, "2[0]", "2[7]")(store.Elements(job.ID{Seq: 2}, 10))
	store.Erase(job.ID{Seq: 2, Index: job.WholeArray})
	expect(t)(store.Jobs(0, nil, 10))
	expect(t)(store.Elements(job.ID{Seq: 2}, 10))
}

func TestABlobStaysWhileALiveOrRecentJobNeedsIt(t *testing.T) {
	store := open(t, t.TempDir())
	defer store.Close()
	const day = blobMargin
	contents := map[job.Digest]string{}
	blob := func(content string, date int64) job.Digest {
		digest := job.DigestOf([]byte(content)).Dated(date)
		contents[digest] = content
		return digest
	}
	live, ended, unused, expired, brief := blob("live", 10), blob("ended", 10), blob("unused", 10), blob("expired", 10), blob("brief", 2*day)
	keeps := map[job.Digest]bool{live: true, ended: true, brief: true, unused: false, expired: false}
	for digest := range keeps {
		store.AddBlob(digest, []byte(contents[digest]))
	}
	for end, digest := range map[int64]job.Digest{4 * day: ended, 3 * day: brief, 3*day - 1: expired} {
		j := over(uint64(end), job.Single, "alice", end)
		j.Env = digest
		store.Add(j)
	}
	must(t, store.Sweep(3*day, slices.Values([]*job.Job{{Script: live}})))
	for digest, kept := range keeps {
		if content, err := store.Blob(digest); kept != (err == nil) || kept && string(content) != contents[digest] {
			t.Errorf("%q: got %q, %v", digest, content, err)
		}
	}
}

func TestACopyThatIsReadSlowlyHoldsUpNoWrite(t *testing.T) {
	store := open(t, t.TempDir())
	defer store.Close()
	must(t, store.Copy(func(int64, io.WriterTo, error) error {
		content := make([]byte, 1<<20)
		store.AddBlob(job.DigestOf(content).Dated(1), content)
		return store.Flush()
	}))
}
