package history

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const sampleJobs, sampleBlobs = 400, 12

func sampleJob(seq uint64) *job.Job {
	j := over(seq, job.Single, fmt.Sprint("user", seq%3), int64(1000+seq))
	j.Name = fmt.Sprintf("name-%04d", seq)
	return j
}

func sampleBlob(n int) (job.Digest, []byte) {
	content := bytes.Repeat(fmt.Appendf(nil, "echo %02d\n", n), 1+n*n*10)
	return job.DigestOf(content).Dated(10), content
}

// sample returns a file that covers a snapshot with the serial 1.
func sample(t *testing.T) []byte {
	dir := t.TempDir()
	store := open(t, dir)
	for seq := range uint64(sampleJobs) {
		store.Add(sampleJob(seq + 1))
	}
	for n := range sampleBlobs {
		store.AddBlob(sampleBlob(n))
	}
	must(t, store.Cover(1))
	must(t, store.Close())
	data, err := os.ReadFile(filepath.Join(dir, "history.db"))
	must(t, err)
	meta, err := readMeta(bytes.NewReader(data))
	must(t, err)
	return data[:meta.pages*meta.pageSize]
}

func place(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "history.db")
	must(t, os.WriteFile(path, data, 0o600))
	return path
}

func resume(t *testing.T, path string) *Store {
	store := open(t, filepath.Dir(path))
	store.Expect(1, sampleJobs)
	return store
}

// unreadable counts what a store cannot give of the sample. Whatever it gives must be right, and each error must help.
func unreadable(t *testing.T, store *Store) (count int) {
	t.Helper()
	judge := func(right bool, err error) {
		t.Helper()
		switch {
		case err == nil && !right:
			t.Fatal("something is wrong or missing, with no error")
		case err != nil && (!strings.Contains(err.Error(), store.path) || !strings.Contains(err.Error(), "kerf repair")):
			t.Fatal("an error lacks the file or the fix:", err)
		case err != nil:
			count++
		}
	}
	for seq := range uint64(sampleJobs) {
		want := sampleJob(seq + 1)
		got, err := store.Job(want.ID)
		judge(got != nil && bytes.Equal(encode(got), encode(want)), err)
	}
	for n := range sampleBlobs {
		digest, want := sampleBlob(n)
		got, err := store.Blob(digest)
		judge(bytes.Equal(got, want), err)
	}
	return count
}

func copyOf(t *testing.T, store *Store) (path string, damage error) {
	var data bytes.Buffer
	must(t, store.Copy(func(_ int64, content io.WriterTo, found error) error {
		damage = found
		_, err := content.WriteTo(&data)
		return err
	}))
	return place(t, data.Bytes()), damage
}

func TestDamageAnywhereIsToldAndMended(t *testing.T) {
	whole := sample(t)
	backup, size := place(t, whole), os.Getpagesize()
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random, data := rand.New(rand.NewPCG(seed, 0)), bytes.Clone(whole)
			at := random.IntN(len(data)/size) * size
			switch seed % 6 {
			case 0:
				data[at+random.IntN(size)] ^= 1 << random.IntN(8)
			case 1: // where the numbers are that bbolt trusts
				data[at+random.IntN(64)] ^= 1 << random.IntN(8)
			case 2:
				clear(data[at : at+size])
			case 3:
				for i := range 200 {
					data[at+pageHeader+i] = byte(random.Uint32())
				}
			case 4:
				data = data[:at+random.IntN(size)]
			case 5:
				data[at+8+random.IntN(8)] ^= 1 << random.IntN(8)
			}
			path := place(t, data)
			verdict := Check(path, 1)
			store := resume(t, path)
			missing := unreadable(t, store)
			if verdict == nil && missing > 0 {
				t.Errorf("the check found nothing, and %d things cannot be read", missing)
			}
			if seed%6 != 4 && missing > sampleJobs/3 {
				t.Errorf("one page has cost %d things", missing)
			}
			copied, damage := copyOf(t, store)
			if missing > 0 && (damage == nil || Check(copied, 1) == nil) {
				t.Error("a copy lacks something silently")
			}
			store.Add(sampleJob(sampleJobs + 1))
			must(t, store.Cover(2))
			must(t, store.Close())

			_, err := Repair(path, 2, []string{backup})
			must(t, err)
			must(t, Check(path, 2))
			store = resume(t, path)
			defer store.Close()
			if jobs, err := store.Jobs(0, []string{"user0", "user1", "user2"}, 1000); unreadable(t, store) > 0 || len(jobs) != sampleJobs+1 || err != nil {
				t.Errorf("after a repair there are %d jobs: %v", len(jobs), err)
			}
		})
	}
}

func TestOneDamagedRecordStopsNothingElse(t *testing.T) {
	path := place(t, bytes.ReplaceAll(sample(t), []byte("name-0002"), []byte("name-0003")))
	store := resume(t, path)
	defer store.Close()
	jobs, err := store.Jobs(0, nil, 3)
	if !IsDamage(err) || !strings.Contains(err.Error(), "job 2 ") {
		t.Errorf("got %v", err)
	}
	expect(t, "1", "3", "4")(jobs, nil)
	if missing := unreadable(t, store); missing != 1 {
		t.Errorf("%d things cannot be read", missing)
	}
	if _, damage := copyOf(t, store); damage == nil {
		t.Error("a copy does not tell of the damage")
	}
	if aside, _ := filepath.Glob(path + ".*"); len(aside) > 0 {
		t.Errorf("a copy has left %v", aside)
	}
	must(t, store.Expire(1000+sampleJobs))
	expect(t, "400")(store.Jobs(0, []string{"user1", "user2"}, 10))
	if _, damage := copyOf(t, store); damage != nil {
		t.Error(damage)
	}
}

func TestAChangedScriptIsNeverGiven(t *testing.T) {
	store := resume(t, place(t, bytes.Replace(sample(t), []byte("echo 07"), []byte("echo 08"), 1)))
	defer store.Close()
	if missing := unreadable(t, store); missing != 1 {
		t.Fatalf("%d things cannot be read", missing)
	}
	store.AddBlob(sampleBlob(7)) // as a replay of the journal does
	must(t, store.Flush())
	if unreadable(t, store) > 0 {
		t.Error("the journal's copy has not mended it")
	}
}

func TestAFileThatIsLostOrOldIsToldUntilARepair(t *testing.T) {
	for name, data := range map[string][]byte{"empty": nil, "old": sample(t)} {
		path := place(t, data)
		must(t, Check(path, 0))
		for range 2 {
			if Check(path, 5) == nil {
				t.Errorf("%s: the check finds nothing", name)
			}
			store := open(t, filepath.Dir(path))
			store.Expect(5, 500)
			if _, err := store.Job(job.ID{Seq: 500, Index: job.Single}); !IsDamage(err) {
				t.Errorf("%s: a job that may be lost gives %v", name, err)
			}
			if j, err := store.Job(job.ID{Seq: 501, Index: job.Single}); j != nil || err != nil {
				t.Errorf("%s: a later job gives %v", name, err)
			}
			must(t, store.Cover(5))
			must(t, store.Close())
		}
		_, err := Repair(path, 5, nil)
		must(t, err)
		must(t, Check(path, 5))
	}
}

func TestDamageUnderARunningServer(t *testing.T) {
	whole, size := sample(t), int64(os.Getpagesize())
	for name, damage := range map[string]func(path string) error{
		"emptied":   func(path string) error { return os.Truncate(path, 0) },
		"cut short": func(path string) error { return os.Truncate(path, 9*size) },
		"removed":   os.Remove,
		"zeroed": func(path string) error {
			return os.WriteFile(path, append(bytes.Clone(whole[:2*size]), make([]byte, len(whole))...), 0o600)
		},
	} {
		path := place(t, whole)
		store := resume(t, path)
		must(t, damage(path))
		store.Add(sampleJob(sampleJobs + 1))
		must(t, store.Cover(2))
		missing := unreadable(t, store)
		must(t, store.Close())
		if lossless := name == "removed"; lossless != (missing == 0) || lossless != (Check(path, 2) == nil) {
			t.Errorf("%s: %d things cannot be read, and the check says %v", name, missing, Check(path, 2))
		}
		store = resume(t, path)
		if j, err := store.Job(sampleJob(sampleJobs + 1).ID); j == nil {
			t.Errorf("%s: a job that came after the damage is gone: %v", name, err)
		}
		must(t, store.Close())
	}
}

func TestAFileThatIsPutBackUnderARunningServerIsUsed(t *testing.T) {
	whole := sample(t)
	for name, putBack := range map[string]func(path string) error{
		"mv": func(path string) error { return os.Rename(place(t, whole), path) },
		"cp": func(path string) error { return os.WriteFile(path, whole, 0o600) },
	} {
		store := resume(t, place(t, nil))
		later := sampleJob(sampleJobs + 1)
		store.Add(later)
		must(t, store.Flush())
		must(t, putBack(store.path))
		digest, _ := sampleBlob(1)
		_, err := store.Blob(digest)
		must(t, err)
		if missing := unreadable(t, store); missing > 0 {
			t.Errorf("%s: %d things cannot be read", name, missing)
		}
		// cp overwrites what came later, which must be told.
		j, err := store.Job(later.ID)
		must(t, store.Close())
		if lossless := name == "mv"; lossless != (j != nil) || lossless == IsDamage(err) || lossless != (Check(store.path, 1) == nil) {
			t.Errorf("%s: a later job gives %v, and the check says %v", name, err, Check(store.path, 1))
		}
	}
}

func TestAFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history.db")
	must(t, os.Symlink("unmounted/history.db", path))
	_, err := Open(path, slog.New(slog.DiscardHandler))
	if aside, _ := filepath.Glob(path + ".*"); err == nil || !strings.Contains(err.Error(), path) || len(aside) > 0 || durable.Missing(path) {
		t.Errorf("got %v, and %v", err, aside)
	}
}

// A server of release 0.1.0 may get a copy of the file, write in it, and be upgraded later.
func TestTheFirstReleaseCanShareAFile(t *testing.T) {
	path := place(t, sample(t))
	db, err := bbolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		var j job.Job
		must(t, wire.Decode(tx.Bucket(jobsBucket).Get(key(sampleJob(1).ID)), (*job.Shared)(&j)))
		return tx.Bucket(jobsBucket).Put(key(j.ID), wire.Encode(j.Quick()))
	}))
	must(t, db.Close())
	must(t, Check(path, 9))
	store := resume(t, path)
	defer store.Close()
	if unreadable(t, store) > 0 {
		t.Error("a record without a checksum is refused")
	}
}

func TestTheDraftsOfAnInterruptedRebuildAreRemoved(t *testing.T) {
	path := place(t, sample(t))
	must(t, os.WriteFile(path+".part", nil, 0o600))
	must(t, os.WriteFile(path+".copy.part", nil, 0o600))
	must(t, resume(t, path).Close())
	if left, _ := filepath.Glob(path + ".*"); len(left) > 0 {
		t.Error("these still take room:", left)
	}
}
