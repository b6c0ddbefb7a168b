package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// refusalOf returns why a journal will not start.
func refusalOf(t *testing.T, dir string) error {
	t.Helper()
	log := slog.New(slog.DiscardHandler)
	journal, err := Open(Options{Dir: dir, Broker: broker.New(nil, log), Log: log})
	if err != nil {
		return err
	}
	journal.Close()
	n := start(t, dir, nil, broker.Cluster{})
	defer n.stop()
	eventually(t, "a verdict", func() bool { return n.leads() || len(n.exited) > 0 })
	if n.leads() {
		t.Fatalf("it leads with %d records", len(n.all()))
	}
	return <-n.exited
}

// keepsakes returns the content of every block and snapshot, also of those that have been set aside.
func keepsakes(dir string) map[string]bool {
	contents := map[string]bool{}
	must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && (strings.HasSuffix(path, ".blk") || strings.Contains(path, "/snapshots/")) {
			contents[string(must(os.ReadFile(path)))] = true
		}
		return err
	}))
	return contents
}

func inBlock(record string, change func(data []byte, at int) []byte) func(dir string) {
	return func(dir string) {
		rewrite(blocks(dir)[0], func(data []byte) []byte { return change(data, bytes.Index(data, []byte(record))) })
	}
}

func changeByte(data []byte, at int) []byte {
	data[at+100]++
	return data
}

func cutThere(data []byte, at int) []byte { return data[:at] }

func spoil(path string) { rewrite(path, func(data []byte) []byte { return changeByte(data, 0) }) }

// garble leaves a snapshot with the right checksum, and a state that cannot be decoded.
func garble(path string) {
	snapshot := must(openArchive(path))
	snapshot.close()
	nonsense := bulk(func(w io.Writer) error {
		_, err := io.WriteString(w, "nonsense")
		return err
	})
	must(0, durable.Write(path, func(w io.Writer) error { return writeArchive(w, snapshot.header, nonsense) }))
}

func removing(pattern string) func(dir string) {
	return func(dir string) { must(0, os.RemoveAll(must(filepath.Glob(filepath.Join(dir, pattern)))[0])) }
}

const inStream = "journal/*/jetstream/STORE/streams/JOURNAL/"

func TestALossIsRefusedAndSalvaged(t *testing.T) {
	for name, test := range map[string]struct {
		written, kept int
		named         string
		damage        func(dir string)
	}{
		"a changed byte": {7, 4, ".blk", inBlock("record 0004", changeByte)},
		"a lost tail":    {7, 4, ".blk", inBlock("record 0004", cutThere)},
		"a lost block":   {7, 0, "msgs", removing(inStream + "msgs/*.blk")},
		"a lost store":   {7, 0, "JOURNAL", removing("journal")},
		"a tail and index": {7, 4, ".blk", func(dir string) {
			inBlock("record 0004", cutThere)(dir)
			removing(inStream + "msgs/index.db")(dir)
		}},
		"both snapshots and the start": {60, 0, "snapshots/0", func(dir string) {
			spoil(snapshotFiles(dir)[0])
			spoil(snapshotFiles(dir)[1])
			inBlock("record 0000", changeByte)(dir)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			records := numbered(test.written)
			dir := written(t, records)
			test.damage(dir)
			before := keepsakes(dir)
			for _, err := range []error{refusalOf(t, dir), refusalOf(t, dir), errors.Join(Check(dir, &list{})...)} {
				if err == nil || !strings.Contains(err.Error(), "kerf restore") || !strings.Contains(err.Error(), test.named) {
					t.Fatalf("got %v, want the file and the way to recover", err)
				}
			}
			must(0, Salvage(dir))
			if !maps.Equal(before, keepsakes(dir)) {
				t.Error("a block or a snapshot has been changed")
			}
			n := alone(t, dir)
			n.mustHold(t, records[:test.kept])
			n.addAll(t, records[test.kept:])
			n.stop()
			alone(t, dir).mustHold(t, records)
		})
	}
}

func TestDamageThatLosesNothing(t *testing.T) {
	records := numbered(60)
	original := written(t, records)
	for name, damage := range map[string]func(dir string){
		"a record that the snapshot has": inBlock("record 0040", changeByte),
		"a snapshot that cannot be read": func(dir string) { garble(snapshotFiles(dir)[1]) },
		"both snapshots, with the records still on disk": func(dir string) {
			spoil(snapshotFiles(dir)[0])
			spoil(snapshotFiles(dir)[1])
		},
		"the stream's settings": removing(inStream + "meta.inf"),
		"the mode":              removing("journal.json"),
		"a digit of the mode": func(dir string) {
			rewrite(folder(dir).mode(), func(data []byte) []byte { return bytes.Replace(data, []byte(`n":1,"c`), []byte(`n":3,"c`), 1) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(0, os.CopyFS(dir, os.DirFS(original)))
			damage(dir)
			read := &list{}
			faults := Check(dir, read)
			for _, err := range faults {
				if fault, ok := errors.AsType[*durable.Fault](err); !ok || !fault.Harmless {
					t.Error(err)
				}
			}
			if len(faults) == 0 || len(read.records) != len(records) {
				t.Errorf("the check reads %d records, and finds %v", len(read.records), faults)
			}
			for range 2 {
				n := alone(t, dir)
				n.mustHold(t, records)
				n.stop()
			}
			if faults := Check(dir, &list{}); len(faults) > 0 {
				t.Error(faults)
			}
		})
	}
}

func TestEachDamagedSnapshotIsKeptUnderItsOwnName(t *testing.T) {
	dir := written(t, numbered(60))
	files := snapshotFiles(dir)
	spoil(files[0])
	spoil(files[1])
	alone(t, dir).stop()
	for _, file := range files {
		if kept := must(filepath.Glob(file + durable.AsideMark + "*")); len(kept) != 1 {
			t.Errorf("%s is kept as %v", file, kept)
		}
	}
}

func TestSnapshotsThatAreNeededStayInPlace(t *testing.T) {
	for name, test := range map[string]struct {
		damage func(path string)
		fix    string
	}{
		"undecodable": {garble, "kerf restore"},
		"unreadable": {func(path string) {
			must(0, os.Remove(path))
			must(0, os.Symlink("unmounted", path))
		}, "put the real file back"},
	} {
		dir := written(t, numbered(60))
		files := snapshotFiles(dir)
		test.damage(files[0])
		test.damage(files[1])
		if err := refusalOf(t, dir).Error(); !strings.Contains(err, files[1]) || !strings.Contains(err, test.fix) || !exists(files[0]) || !exists(files[1]) {
			t.Errorf("%s: got %v, with %v", name, err, snapshotFiles(dir))
		}
	}
}

func TestABackupSetsNothingAside(t *testing.T) {
	records := numbered(60)
	n := alone(t, t.TempDir())
	n.addAll(t, records)
	backUp := func() error {
		file, read := filepath.Join(t.TempDir(), "backup"), &list{}
		before := keepsakes(n.Dir)
		err := durable.Write(file, func(w io.Writer) error { return n.Backup(t.Context(), w) })
		if !maps.Equal(before, keepsakes(n.Dir)) || len(must(filepath.Glob(n.Dir+"/snapshots/*.*"))) > 0 {
			t.Error("a backup has changed the snapshots")
		}
		if err == nil && (ReadBackup(file, nil, read) != nil || len(read.records) != len(n.all())) {
			t.Errorf("the backup has %d records", len(read.records))
		}
		return err
	}
	files := snapshotFiles(n.Dir)
	spoil(files[1])
	must(0, backUp())
	spoil(files[0])
	if err := backUp(); err == nil || !strings.Contains(err.Error(), files[1]) || !exists(files[0]) || !exists(files[1]) {
		t.Fatalf("got %v, with %v", err, snapshotFiles(n.Dir))
	}
	n.addAll(t, []string{"the next record brings a new snapshot"})
	must(0, n.Backup(t.Context(), io.Discard))
	if !exists(files[0]) || !exists(files[1]) {
		t.Errorf("only %v are left", snapshotFiles(n.Dir))
	}
}

func TestScavengingReadsPastAGap(t *testing.T) {
	dir := written(t, numbered(7))
	inBlock("record 0004", changeByte)(dir)
	found := &list{}
	Scavenge(dir, found)
	if len(found.records) != 6 || !strings.HasPrefix(found.records[5], "record 0006") {
		t.Errorf("found %d records", len(found.records))
	}
}

func TestAReaderThatAsksIsLoadedAgain(t *testing.T) {
	records := numbered(25)
	n := alone(t, t.TempDir())
	n.addAll(t, records)
	backup := filepath.Join(t.TempDir(), "backup")
	must(0, durable.Write(backup, func(w io.Writer) error { return n.Backup(t.Context(), w) }))
	n.stop()
	for _, method := range []string{"Restore", "Apply"} {
		for source, read := range map[string]func(Reader) error{
			"the files": func(reader Reader) error { return errors.Join(Check(n.Dir, reader)...) },
			"a backup":  func(reader Reader) error { return ReadBackup(backup, nil, reader) },
		} {
			reader := &flaky{list: &list{}, method: method}
			reader.left.Store(2)
			if err := read(reader); err != nil || !slices.Equal(reader.records, records) {
				t.Errorf("%s of %s: %d records, and %v", method, source, len(reader.records), err)
			}
		}
	}
}

func TestARestoreNeedsRoomForTheBackupTwice(t *testing.T) {
	dir := t.TempDir()
	backup := must(os.Create(filepath.Join(dir, "backup")))
	defer backup.Close()
	if err := CheckRoom(dir, backup.Name()); err != nil {
		t.Fatal(err)
	}
	free, _ := (&disk{dir: dir}).space()
	must(0, backup.Truncate(free*3/4)) // which takes no room
	if err := CheckRoom(dir, backup.Name()); err == nil || !strings.Contains(err.Error(), "make room") {
		t.Fatal(err)
	}
}
