package history

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
)

// salvage passes on all that can be read of a file. Of two records of one job, the later is the better.
func salvage(w *walk, name string, whole contents) (survey, error) {
	inTree := map[job.ID]bool{}
	s, err := surveyAll(w, name, contents{blob: whole.blob, job: func(j *job.Job) {
		inTree[j.ID] = true
		whole.job(j)
	}})
	if err != nil || !s.flaws.lossy {
		return s, err
	}
	rest := contents{blob: whole.blob, job: func(j *job.Job) {
		if !inTree[j.ID] {
			whole.job(j)
		}
	}}
	if err := w.strays(rest.offer); err != nil {
		return s, durable.Unreadable(name, err)
	}
	return s, nil
}

func salvagePath(path string, whole contents) (survey, error) {
	w, err := openWalk(path)
	if err != nil {
		return survey{}, err
	}
	defer w.file.Close()
	return salvage(w, path, whole)
}

// The names of drafts are the store's own, with these endings.
const rebuildEnding, copyEnding = ".part", ".copy.part"

// draft is a new file that is being filled from others.
type draft struct {
	path  string
	file  *file
	batch *batch
	err   error
}

func newDraft(path string) (*draft, error) {
	os.Remove(path) // left by a crash
	f, err := openFile(path)
	if err != nil {
		return nil, err
	}
	f.db.NoSync = true // until it is finished
	d := &draft{path: path, file: f, batch: newBatch()}
	d.err = f.update(label{}, makeBuckets)
	return d, nil
}

func (d *draft) contents() contents {
	return contents{
		job: func(j *job.Job) {
			d.batch.jobs[j.ID] = j
			d.writeIfLarge()
		},
		blob: func(digest job.Digest, content []byte) {
			d.batch.addBlob(digest, bytes.Clone(content))
			d.writeIfLarge()
		},
	}
}

func (d *draft) writeIfLarge() {
	if len(d.batch.jobs)+len(d.batch.blobs) >= flushAt || d.batch.size >= waitAtSize {
		d.write(label{})
	}
}

func (d *draft) write(l label) {
	if d.err == nil {
		d.err = d.file.update(l, d.batch.store)
	}
	d.batch = newBatch()
}

// finish puts all on disk. It writes twice, so that both of bbolt's meta pages have everything.
func (d *draft) finish(l label) error {
	d.write(l)
	d.file.db.NoSync = false
	d.write(l)
	if d.err != nil {
		return fmt.Errorf("cannot write %s: %w", d.path, d.err)
	}
	return nil
}

func (d *draft) discard() {
	_ = d.file.close() // nothing in it is wanted
	os.Remove(d.path)
}

// replace puts a finished draft at a path, and returns the name under which it keeps what was there.
// The path is never empty meanwhile, so a crash loses neither.
func (d *draft) replace(path, mark string) (kept string, err error) {
	if !isVoid(path) {
		kept = durable.UnusedName(path + mark)
		if err := os.Link(path, kept); err != nil {
			return "", err
		}
	}
	return kept, durable.Rename(d.path, path)
}

// afterSalvage returns the label for what was salvaged from a file.
func (s survey) afterSalvage(l label, highest uint64) label {
	if s.flaws.lossy {
		l.Loss, l.LossUpTo, l.LossSerial = "was damaged: "+s.flaws.String(), highest, 0
	}
	return l
}

// Repaired says what a repair did.
type Repaired struct {
	Jobs, Blobs int    // that were taken from the other files
	Original    string // where the old file is kept; "" if there was none
}

// Repair rebuilds the file of a stopped server from all that can be read of it, and adds what only other files have.
// What is still missing is given up: the file then counts as whole, as of the snapshot with that serial.
func Repair(path string, serial uint64, others []string) (done Repaired, err error) {
	d, err := newDraft(path + rebuildEnding)
	if err != nil {
		return done, err
	}
	defer d.discard()
	into := d.contents()
	jobs, blobs := map[job.ID]bool{}, map[job.Digest]bool{}
	own := contents{
		job: func(j *job.Job) {
			jobs[j.ID] = true
			into.job(j)
		},
		blob: func(digest job.Digest, content []byte) {
			blobs[digest] = true
			into.blob(digest, content)
		},
	}
	if !isVoid(path) {
		if _, err := salvagePath(path, own); err != nil {
			return done, err
		}
	}
	lacking := contents{
		job: func(j *job.Job) {
			if !jobs[j.ID] {
				done.Jobs++
				own.job(j)
			}
		},
		blob: func(digest job.Digest, content []byte) {
			if !blobs[digest] {
				done.Blobs++
				own.blob(digest, content)
			}
		},
	}
	for _, other := range others {
		if _, err := salvagePath(other, lacking); err != nil {
			return done, err
		}
	}
	if err := d.finish(label{Serial: &serial}); err != nil {
		return done, err
	}
	done.Original, err = d.replace(path, durable.AsideMark)
	return done, err
}

// Blobs returns the scripts and environments that are whole in the file of a stopped server.
func Blobs(path string) (map[job.Digest]bool, error) {
	blobs := map[job.Digest]bool{}
	if isVoid(path) {
		return blobs, nil
	}
	_, err := salvagePath(path, contents{ignored.job, func(digest job.Digest, _ []byte) { blobs[digest] = true }})
	return blobs, err
}

// Clusters returns the names of the clusters whose jobs a file holds. It is an error if the file is no history at all.
func Clusters(path string) (map[string]bool, error) {
	names, anything := map[string]bool{}, false
	s, err := salvagePath(path, contents{
		job:  func(j *job.Job) { names[j.Spec.Server] = true },
		blob: func(job.Digest, []byte) { anything = true },
	})
	if err == nil && s.root == 0 && len(names) == 0 && !anything {
		err = errors.New(path + ` is neither a file from "kerf backup" nor a history.db`)
	}
	return names, err
}
