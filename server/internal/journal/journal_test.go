package journal

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/wire"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// written returns the folder of a stopped journal with those records.
func written(t *testing.T, records []string) string {
	dir := t.TempDir()
	n := alone(t, dir)
	n.addAll(t, records)
	n.stop()
	return dir
}

func blocks(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "journal/*/jetstream/STORE/streams/JOURNAL/msgs/*.blk")))
}

func snapshotFiles(dir string) []string {
	return must(filepath.Glob(filepath.Join(dir, "snapshots/0*")))
}

func TestSnapshotsBoundTheLog(t *testing.T) {
	records := numbered(300)
	dir := written(t, records)
	n := alone(t, dir)
	n.mustHold(t, records)
	if state := must(n.stream.state(t.Context())); state.Msgs > 250 || len(snapshotFiles(dir)) != keptSnapshots {
		t.Errorf("the log has %d records, beside snapshots %v", state.Msgs, snapshotFiles(dir))
	}
}

func TestEpochRisesAtEachStart(t *testing.T) {
	dir := t.TempDir()
	first := alone(t, dir)
	before := first.Status().Epoch
	first.stop()
	if after := alone(t, dir).Status().Epoch; after <= before {
		t.Errorf("epoch %d follows %d", after, before)
	}
}

func TestTheLargestRecordFits(t *testing.T) {
	records := []string{strings.Repeat("x", wire.MaxMessage)}
	dir := written(t, records)
	must(0, os.RemoveAll(filepath.Join(dir, "snapshots")))
	alone(t, dir).mustHold(t, records)
}

func TestADamagedSnapshotLosesNothing(t *testing.T) {
	records := numbered(60)
	dir := written(t, records)
	rewrite(snapshotFiles(dir)[1], func(data []byte) []byte { return bytes.Replace(data, []byte("0007"), []byte("0008"), 1) })
	alone(t, dir).mustHold(t, records)
}

func TestBackup(t *testing.T) {
	for _, count := range []int{0, 3, 47} {
		records := numbered(count + 2)
		live := alone(t, t.TempDir())
		live.addAll(t, records[:count])
		var backup bytes.Buffer
		must(0, live.Backup(t.Context(), &backup))
		file, dir := filepath.Join(t.TempDir(), "backup"), t.TempDir()

		must(0, os.WriteFile(file, backup.Bytes()[:backup.Len()-1], 0o600))
		if CheckBackup(file) == nil {
			t.Error("a backup that is cut short passes")
		}
		must(0, os.WriteFile(file, backup.Bytes(), 0o600))
		must(0, CheckBackup(file))
		must(0, Restore(dir, file))
		restored := alone(t, dir)
		restored.mustHold(t, records[:count])
		restored.addAll(t, records[count:])
		restored.stop()
		alone(t, dir).mustHold(t, records)
	}
}

func TestAForeignRecordFencesTheLeader(t *testing.T) {
	n := alone(t, t.TempDir())
	must(0, n.stream.append(t.Context(), n.applied.Load(), record{epoch: n.epoch.Load() + 1}.encode()))
	if n.add("late") == nil {
		t.Fatal("a leader wrote after another's epoch")
	}
	eventually(t, "a new epoch", n.leads)
	n.mustHold(t, nil)
}

func TestThreeServers(t *testing.T) {
	t.Parallel()
	authority, records := must(pki.NewAuthority(time.Now())), numbered(150)
	var networks []*broker.Network
	var servers []string
	for range 3 {
		networks = append(networks, newNetwork(authority))
		servers = append(servers, networks[len(networks)-1].Listen)
	}
	nodes := []*node{start(t, t.TempDir(), networks[0], broker.Cluster{})}
	leader := func() (seat int) {
		eventually(t, "a leader, with every replica current", func() bool {
			seat = slices.IndexFunc(nodes, func(n *node) bool { return n.leads() })
			return seat >= 0 && !slices.ContainsFunc(nodes[seat].Peers(t.Context()), func(s Status) bool { return s.Up && !s.Current })
		})
		return seat
	}
	allHold := func(want []string) {
		for _, n := range nodes {
			eventually(t, "a replica to hold every record", func() bool { return slices.Equal(n.all(), want) })
		}
	}
	nodes[leader()].addAll(t, records[:40])

	nodes[0].SetCluster(broker.Cluster{Servers: slices.Clone(servers)})
	for seat := 1; seat < 3; seat++ {
		nodes = append(nodes, start(t, t.TempDir(), networks[seat], broker.Cluster{Seat: seat, Servers: slices.Clone(servers)}))
	}
	dead := leader()
	nodes[dead].addAll(t, records[40:50])
	allHold(records[:50])

	nodes[dead].stop()
	nodes[leader()].addAll(t, records[50:140]) // enough to trim what a newcomer needs

	replacement := newNetwork(authority)
	servers[dead] = replacement.Listen
	nodes[dead] = start(t, t.TempDir(), replacement, broker.Cluster{Seat: dead, Servers: servers})
	allHold(records[:140])

	// Only with the newcomer is there a majority now.
	second := leader()
	if second == dead {
		second = (dead + 1) % 3
	}
	nodes[second].stop()
	nodes[leader()].addAll(t, records[140:])
	nodes = slices.Delete(nodes, second, second+1)
	allHold(records)

	// A server that is left alone keeps all that it had, though JetStream will not read it out.
	for _, n := range nodes {
		n.stop()
	}
	must(0, Salvage(nodes[0].Dir))
	alone(t, nodes[0].Dir).mustHold(t, records)
}

// FuzzArchive checks that no file, even one with the right checksum, makes the reader panic or hang.
func FuzzArchive(f *testing.F) {
	var seed bytes.Buffer
	part := bulk(func(w io.Writer) error { return wire.WriteFrame(w, record{1, []byte("x")}.encode()) })
	must(0, writeArchive(&seed, header{Sequence: 1, Whole: true}, part, part, part))
	f.Add(seed.Bytes()[:seed.Len()-crc32.Size])
	path := filepath.Join(f.TempDir(), "archive")
	f.Fuzz(func(t *testing.T, data []byte) {
		must(0, os.WriteFile(path, binary.BigEndian.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli)), 0o600))
		a, err := openArchive(path)
		if err != nil {
			return
		}
		defer a.close()
		var read int64
		_ = a.bulk(func(r io.Reader) (err error) {
			read, err = io.Copy(io.Discard, r)
			return err
		})
		_ = a.frames(func(frame []byte) error {
			_, err := parseRecord(frame)
			return err
		})
		if read > int64(len(data)) {
			t.Errorf("read %d bytes from %d", read, len(data))
		}
	})
}

func TestAFileThatIsBeingReadOutlastsItsRemoval(t *testing.T) {
	path, content := filepath.Join(t.TempDir(), "snapshot"), bytes.Repeat([]byte("x"), freeAtOnce+1)
	must(0, os.WriteFile(path, content, 0o600))
	reader := must(openWhole(path))
	defer reader.Close()
	must(0, removeGently(path))
	if read := must(io.ReadAll(reader)); len(read) != len(content) || exists(path) {
		t.Errorf("read %d of %d bytes; the file exists: %t", len(read), len(content), exists(path))
	}
}

func TestALongLogIsTrimmedExactly(t *testing.T) {
	n := alone(t, t.TempDir())
	n.addAll(t, []string{"it leads"})
	n.snapshots.writing.Lock() // so that the journal does not trim by itself
	defer n.snapshots.writing.Unlock()
	for range 9 {
		must(0, n.add(strings.Repeat("x", freeAtOnce/3)))
	}
	must(0, n.stream.trim(8))
	if state := must(n.stream.state(t.Context())); state.FirstSeq != 9 || state.LastSeq != 11 {
		t.Errorf("records %d to %d are left, want 9 to 11", state.FirstSeq, state.LastSeq)
	}
}
