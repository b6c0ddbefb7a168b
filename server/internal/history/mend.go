package history

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"go.etcd.io/bbolt"

	"github.com/kerf-hpc/kerf/internal/durable"
)

// mendEvery keeps a file that cannot be rebuilt, as on a full disk, from being read again at every write.
const mendEvery = 10 * time.Second

// open checks the pages of the file, and gives bbolt only one that is sound.
func (s *Store) open() error {
	os.Remove(s.path + rebuildEnding) // left by a crash
	os.Remove(s.path + copyEnding)
	if isVoid(s.path) {
		return s.create()
	}
	w, err := openWalk(s.path)
	if err != nil {
		return err
	}
	defer w.file.Close()
	found, err := surveyPages(w, s.path, func(string, []byte, []byte) {})
	if err != nil {
		return err
	}
	s.label.Store(&found.label)
	if found.flaws.count > 0 {
		return s.rebuild(w.file)
	}
	if len(found.buckets) == 0 {
		return s.create()
	}
	f, err := openFile(s.path)
	s.file.Store(f)
	return err
}

// create makes a new file. Whether that is a loss shows when the state is loaded.
func (s *Store) create() error {
	f, err := openFile(s.path)
	if err != nil {
		return err
	}
	l := label{Serial: new(uint64(0))}
	if err := f.update(l, makeBuckets); err != nil {
		return errors.Join(fmt.Errorf("cannot write %s: %w", s.path, err), f.close())
	}
	s.file.Store(f)
	s.label.Store(&l)
	return nil
}

// rebuild goes on in a new file with all that can be read of the old one, and of any that has been put in its place.
// It keeps whichever is at the path.
func (s *Store) rebuild(old *os.File) error {
	d, err := newDraft(s.path + rebuildEnding)
	if err != nil {
		return err
	}
	kept, cause, err := s.fill(d, old)
	if err != nil {
		d.discard()
		return fmt.Errorf("%s must be rebuilt, and cannot be: %w", s.path, err)
	}
	if replaced := s.file.Swap(d.file); replaced != nil {
		go replaced.close() //nolint:errcheck // it waits for the last reader, and nothing more is wanted of it
	}
	s.log.Error("rebuilt the job history from what could be read", "file", s.path, "cause", cause, "original", kept)
	if err := s.loss(); err != nil {
		s.metDamage.Store(true)
		s.log.Error("the job history is not whole", "err", err)
	}
	return nil
}

func (s *Store) fill(d *draft, old *os.File) (kept, cause string, err error) {
	l, f := *s.label.Load(), s.file.Load()
	mark := durable.AsideMark
	if f != nil && !f.isAt(s.path) && !isVoid(s.path) {
		putBack, err := salvagePath(s.path, d.contents())
		if err != nil {
			return "", "", err
		}
		if putBack.makesUpFor(l) {
			l.Loss, l.LossUpTo, l.LossSerial = "", 0, 0
		}
		mark = ".merged-"
	}
	w, err := newWalk(old)
	if err != nil {
		return "", "", durable.Unreadable(s.path, err)
	}
	if f != nil && f.isOverwritten() {
		w.flaws.add(true, "it was written to under the running server")
	}
	found, err := salvage(w, s.path, d.contents())
	if err != nil {
		return "", "", err
	}
	l = found.afterSalvage(l, s.highest.Load())
	if err := d.finish(l); err != nil {
		return "", "", err
	}
	kept, err = d.replace(s.path, mark)
	if err != nil {
		return "", "", err
	}
	s.label.Store(&l)
	return kept, cmp.Or(found.flaws.String(), "it was moved or replaced"), nil
}

// makesUpFor reports whether a file has all that the one with that label has lost.
func (s survey) makesUpFor(l label) bool {
	whole := !s.flaws.lossy && s.label.Loss == ""
	return whole && l.LossSerial != 0 && (s.label.Serial == nil || *s.label.Serial >= l.LossSerial)
}

// mend rebuilds the file if it has been damaged, moved or replaced under the running server. The caller holds flushing.
func (s *Store) mend() error {
	f := s.file.Load()
	unusable := !f.isAt(s.path) || f.isOverwritten() || f.jammed.Load()
	if !unusable && !s.suspect.Load() {
		return nil
	}
	if s.mendFailure != nil && time.Since(s.mendedAt) < mendEvery {
		return s.mendFailure
	}
	s.suspect.Store(false)
	s.mendFailure = nil
	if unusable || !isSound(f.handle) {
		s.mendFailure = s.rebuild(f.handle)
	}
	s.mendedAt = time.Now()
	if s.mendFailure != nil {
		s.suspect.Store(true)
	}
	return s.mendFailure
}

func isSound(file *os.File) bool {
	w, err := newWalk(file)
	return err == nil && w.run() == nil && w.flaws.count == 0
}

// MetDamage reports whether anything has proved to be missing since the store was opened. A blob that was added may then be gone.
func (s *Store) MetDamage() bool { return s.metDamage.Load() }

// loss returns an error while jobs and scripts may be missing.
func (s *Store) loss() error {
	if l := s.label.Load(); l.Loss != "" {
		return lossFault(s.path, l.Loss)
	}
	return nil
}

// lossOf returns an error if a job with that number, or a higher one, may be missing.
func (s *Store) lossOf(seq uint64) error {
	if upTo := s.label.Load().LossUpTo; upTo != 0 && seq > upTo {
		return nil
	}
	return s.loss()
}

// Expect says how far the snapshot that was loaded had come. The journal brings all that is later,
// but what is earlier must be here already. If it may not be, Expect notes that in the file, and in the log.
func (s *Store) Expect(serial, lastSeq uint64) {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.highest.Store(max(lastSeq, s.highest.Load()))
	before := *s.label.Load()
	l := before
	unbounded := l.Loss != "" && l.LossUpTo == 0
	switch {
	case unbounded && serial == 0:
		l.Loss = ""
	case unbounded:
		l.LossUpTo = lastSeq
	case l.Serial != nil && *l.Serial < serial:
		l.LossSerial = 0
		if l.Loss == "" {
			l.LossSerial = serial
		}
		l.Loss, l.LossUpTo, l.Serial = wasLost, lastSeq, &serial
	}
	s.label.Store(&l)
	if l != before {
		if err := s.update(unchanged); err != nil {
			s.log.Error("cannot write the job history", "err", err) // the label goes with the next write
		}
	}
	if err := s.loss(); err != nil {
		s.log.Error("the job history is not whole", "err", err)
	}
}

func unchanged(*bbolt.Tx) error { return nil }

// Cover returns once all that was added is on disk, and notes that this is all that a snapshot with that serial needs.
func (s *Store) Cover(serial uint64) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	if err := s.flush(); err != nil {
		return err
	}
	l := *s.label.Load()
	l.Serial = &serial
	s.label.Store(&l)
	// bbolt falls back to the transaction before the last if a meta page is damaged, so both must have everything.
	return errors.Join(s.update(unchanged), s.update(unchanged))
}

// Copy gives use the size and content of a consistent copy of the store's file, which it has checked.
// Of a damaged file it gives what can be read, with a label that says so, and the damage. It sets nothing aside.
func (s *Store) Copy(use func(size int64, content io.WriterTo, damage error) error) error {
	s.flushing.Lock()
	// A damaged file takes no writes, but the copy can do without them, since the journal still has them.
	if err := s.flushAsItIs(); err != nil && !errors.Is(err, errPages) {
		s.flushing.Unlock()
		return err
	}
	f, l := s.file.Load(), *s.label.Load()
	tx, err := f.begin(false) // which keeps the pages of the walks from being reused
	if err == nil {
		defer tx.Rollback() //nolint:errcheck // fails only for a transaction that is closed
	}
	first, firstErr := newWalk(f.handle)
	second, secondErr := newWalk(f.handle)
	s.flushing.Unlock()
	if err := errors.Join(firstErr, secondErr); err != nil {
		return durable.Unreadable(s.path, err)
	}
	found, err := surveyAll(first, s.path, ignored)
	if err != nil {
		return err
	}
	found.label = l
	if found.flaws.count == 0 && tx != nil {
		return use(tx.Size(), tx, found.verdict(s.path))
	}
	return s.copySalvaged(second, l, use)
}

func (s *Store) copySalvaged(old *walk, l label, use func(int64, io.WriterTo, error) error) error {
	s.copying.Lock()
	defer s.copying.Unlock()
	d, err := newDraft(s.path + copyEnding)
	if err != nil {
		return err
	}
	defer d.discard()
	found, err := salvage(old, s.path, d.contents())
	if err != nil {
		return err
	}
	found.label = l
	if err := d.finish(found.afterSalvage(l, s.highest.Load())); err != nil {
		return err
	}
	return d.file.view(func(tx *bbolt.Tx) error { return use(tx.Size(), tx, found.verdict(s.path)) })
}
