package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const (
	restoreFix = `bring back a backup with "kerf restore FILE", or keep what comes before the damage with "kerf restore --salvage"`
	replaceFix = "replace this server: stop it, and join a new one with an empty folder"
	replicaFix = "the server copies what it lacks from the others; if it does not start, " + replaceFix
)

// Reader is the part of a Machine that takes a state in.
type Reader interface {
	Restore(snapshot io.Reader) error
	Apply(record []byte) error
}

// skimmer is a Reader for when only checksums and sequences matter.
type skimmer struct{}

func (skimmer) Restore(io.Reader) error { return nil }
func (skimmer) Apply([]byte) error      { return nil }

// inspection is a reading of a journal's files without NATS. It changes nothing.
type inspection struct {
	stored
	passed   []*durable.Fault // snapshots whose content is wrong
	snapshot uint64           // the sequence of the one that was loaded
	reach    uint64           // the last record that follows it without a gap
	resumes  uint64           // the first record after a gap, or 0
	end      uint64           // the last record that is known to have been written
}

// inspect gives a reader all that it can of the journal.
func (f folder) inspect(m mode, reader Reader) (in inspection, err error) {
	in.end, _ = readMark(f.mark()) // first, since a running server raises it only after it has stored a record
	err = f.eachSnapshot(&in.passed, func(snapshot *archive) error {
		in.snapshot = snapshot.Sequence
		return snapshot.state(reader.Restore)
	})
	if errors.Is(err, errNoSnapshot) {
		in.snapshot, err = 0, reader.Restore(nil)
	}
	if err != nil {
		return in, err
	}
	in.reach = in.snapshot
	apply := func(data []byte) error {
		in.reach++
		if err := applyRecord(reader, data); err != nil {
			return fmt.Errorf("record %d of the journal in %s: %w", in.reach, f, err)
		}
		return nil
	}
	if _, err := (&tail{series: series{f.tail()}}).read(in.reach+1, math.MaxUint64, apply); err != nil {
		return in, err
	}
	var refused error
	in.stored, err = readStore(f.store(m.Generation), func(sequence uint64, data []byte) {
		in.end = max(in.end, sequence)
		switch {
		case sequence == in.reach+1 && refused == nil:
			refused = apply(data)
		case sequence > in.reach && in.resumes == 0:
			in.resumes = sequence
		}
	})
	return in, errors.Join(err, refused)
}

func applyRecord(reader Reader, data []byte) error {
	r, err := parseRecord(data)
	if err != nil || len(r.payload) == 0 {
		return err
	}
	return reader.Apply(r.payload)
}

// loss returns an error that names every file to blame, if records are missing.
func (in inspection) loss(f folder, m mode) error {
	if in.reach >= in.end {
		return nil
	}
	missing := gap{in.reach + 1, in.end}
	if in.resumes > in.reach {
		missing.to = in.resumes - 1
	}
	var causes []string
	for _, fault := range slices.Concat(in.passed, in.flaws) {
		causes = append(causes, fault.Seen())
	}
	blocks := filepath.Join(streamDir(f.store(m.Generation)), "msgs")
	switch {
	case len(causes) > 0:
	case in.resumes == 0 && in.last != "":
		causes = []string{in.last + " is damaged or cut short, or a block after it is gone"}
	case in.resumes == 0:
		causes = []string{"the blocks in " + blocks + " are gone"}
	default:
		causes = []string{"a file is gone from " + f.snapshots() + " or " + blocks}
	}
	return fmt.Errorf("%w: %s", missing, strings.Join(causes, ", and "))
}

// misleadsNATS reports whether NATS would give out less than the files hold.
func (in inspection) misleadsNATS() bool { return len(in.flaws) > 0 || in.trimmed > in.snapshot }

// settled reports whether a journal has its stream, and no start has work left with it.
func (f folder) settled(m mode) bool { return !m.Seed && !m.Salvage && !exists(f.incoming()) }

// checkReadable names the first file or folder that NATS or the journal could not read.
func (f folder) checkReadable(m mode) error {
	if _, err := os.ReadDir(f.snapshots()); err != nil && !durable.Missing(f.snapshots()) {
		return durable.Unreadable(f.snapshots(), err)
	}
	if _, err := os.ReadFile(f.mark()); err != nil && !durable.Missing(f.mark()) {
		return durable.Unreadable(f.mark(), err)
	}
	return filepath.WalkDir(f.store(m.Generation), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (!entry.IsDir() || filepath.Ext(path) != "") {
			err = readByte(path)
		}
		if err != nil && !durable.Missing(path) {
			return durable.Unreadable(path, err)
		}
		return nil
	})
}

func readByte(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Check gives a reader the state that the journal in a folder holds, as far as it can be read, and returns
// all that is wrong with its files. Most of those errors are a *durable.Fault. It changes nothing.
func Check(dir string, reader Reader) (faults []error) {
	f := folder(dir)
	if exists(f.incoming()) {
		return []error{ReadBackup(f.incoming(), nil, reader)}
	}
	m, fault, err := f.findMode()
	if fault != nil {
		faults = append(faults, fault)
	}
	if err != nil {
		faults = append(faults, err)
		m = mode{Generation: f.newestGeneration(), Salvage: true}
	}
	if err := f.checkReadable(m); err != nil {
		return append(faults, err)
	}
	in, err := f.inspect(m, reader)
	for errors.Is(err, ErrReload) {
		in, err = f.inspect(m, reader)
	}
	if err != nil {
		return append(faults, err)
	}
	loss := in.loss(f, m)
	switch {
	case !f.settled(m):
		return faults
	case loss != nil && m.Cluster.Replicated():
		return append(faults, &durable.Fault{Path: dir, What: "is not whole: " + loss.Error(), Fix: replicaFix, Harmless: true})
	case loss != nil:
		return append(faults, damaged(dir, loss))
	}
	for _, flaw := range in.flaws {
		flaw.Fix, flaw.Harmless = "none is needed: no record is lost, and the next start stores them anew", true
		if m.Cluster.Replicated() {
			flaw.Fix = replicaFix
		}
		faults = append(faults, flaw)
	}
	return append(faults, f.checkSnapshots(in.passed)...)
}

// checkSnapshots looks at every snapshot of a journal that is whole without those that have been passed over.
func (f folder) checkSnapshots(passed []*durable.Fault) (faults []error) {
	all := series{f.snapshots()}
	for _, sequence := range all.list() {
		path := all.path(sequence)
		err := withSnapshot(path, func(*archive) error { return nil })
		if i := slices.IndexFunc(passed, func(fault *durable.Fault) bool { return fault.Path == path }); i >= 0 {
			err = passed[i]
		}
		if err != nil && !durable.Missing(path) {
			faults = append(faults, err)
		}
	}
	return faults
}

// Scavenge gives a reader every snapshot and record that can be read in a folder, in no order, and past any damage.
func Scavenge(dir string, reader Reader) {
	f := folder(dir)
	snapshots, t := series{f.snapshots()}, tail{series: series{f.tail()}}
	for _, sequence := range snapshots.list() {
		_ = withSnapshot(snapshots.path(sequence), func(snapshot *archive) error { return snapshot.state(reader.Restore) })
	}
	_ = ReadBackup(f.incoming(), nil, reader)
	for _, first := range t.list() {
		_, _ = t.read(first, math.MaxUint64, func(data []byte) error {
			_ = applyRecord(reader, data)
			return nil
		})
	}
	stores, _ := os.ReadDir(filepath.Dir(f.store(1)))
	for _, store := range stores {
		_, _ = readStore(filepath.Join(filepath.Dir(f.store(1)), store.Name()), func(_ uint64, data []byte) { _ = applyRecord(reader, data) })
	}
}
