package history

import (
	"errors"
	"hash/maphash"
	"os"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// Fix is the way to recover from any damage to the history.
const Fix = `run "kerf repair BACKUP" on that server, with a recent backup of it or of another of its cluster, or "kerf repair" to do without`

func fault(path, what string) *durable.Fault { return &durable.Fault{Path: path, What: what, Fix: Fix} }

const wasLost = "was lost, or replaced by an older copy"

func lossFault(path, loss string) *durable.Fault {
	return fault(path, "may lack finished jobs and scripts, since it "+loss)
}

// survey is what a reading of a whole file has found.
type survey struct {
	*walk
	label label
}

// surveyPages reads a file's pages and its label, and passes on the entries of the other buckets.
func surveyPages(w *walk, name string, visit func(bucket string, key, value []byte)) (survey, error) {
	s, found := survey{walk: w}, 0
	w.visit = func(bucket string, key, value []byte) {
		switch {
		case bucket != string(metaBucket):
			if len(key) != keySize && (bucket == string(jobsBucket) || bucket == string(elementsBucket)) {
				w.flaws.add(true, "the key of a job is damaged")
			}
			visit(bucket, key, value)
		case string(key) == string(versionKey):
			_ = wire.Decode(value, &found) // it stays 0, which is a flaw
		case string(key) == string(labelKey):
			s.label = readLabel(value, w.transaction)
		}
	}
	if err := w.run(); err != nil {
		return s, durable.Unreadable(name, err)
	}
	switch {
	case found > version:
		return s, durable.Newer(name, found, version)
	case len(w.buckets) == 0:
		s.label.Serial = new(uint64(0))
	case found != version:
		w.flaws.add(false, "its version cannot be read")
	}
	return s, nil
}

// contents takes the jobs and blobs of a file that are whole.
type contents struct {
	job  func(*job.Job)
	blob func(job.Digest, []byte) // the bytes are good only during the call
}

var ignored = contents{func(*job.Job) {}, func(job.Digest, []byte) {}}

// offer passes on an entry that proves to be a whole job or blob, whichever bucket it lies in.
func (c contents) offer(key, value []byte) {
	if matches(job.Digest(key), value) {
		c.blob(job.Digest(key), value)
	} else if j := decode(value); j != nil && len(key) <= keySize {
		c.job(j)
	}
}

// surveyAll also checks every record and blob, and that the indexes lead to each job.
func surveyAll(w *walk, name string, whole contents) (survey, error) {
	seed := maphash.MakeSeed()
	indexed := map[uint64]bool{} // the indexes come before the jobs, by their names
	return surveyPages(w, name, func(bucket string, key, value []byte) {
		switch bucket {
		case string(byUserBucket), string(byEndBucket):
			indexed[maphash.Bytes(seed, key)] = true
		case string(blobsBucket):
			if !matches(job.Digest(key), value) {
				w.flaws.add(true, "a script or environment does not match its digest")
				return
			}
			whole.blob(job.Digest(key), value)
		case string(jobsBucket), string(elementsBucket):
			j := decodeAt(key, value)
			if j == nil {
				w.flaws.add(true, "the record of job %s is damaged", idOf(key))
				whole.offer(key, value) // the damage may be in the key alone
				return
			}
			if !j.ID.IsSubjob() && (!indexed[maphash.Bytes(seed, userKey(j))] || !indexed[maphash.Bytes(seed, endKey(j))]) {
				w.flaws.add(false, "an index lacks job %s", j.ID)
			}
			whole.job(j)
		case string(usedBucket):
		default:
			whole.offer(key, value) // the bucket's name is damaged
		}
	})
}

// openWalk begins to read a file that no server is writing. The caller closes its file.
func openWalk(path string) (*walk, error) {
	handle, err := os.Open(path)
	if err != nil {
		return nil, durable.Unreadable(path, err)
	}
	w, err := newWalk(handle)
	if err != nil {
		handle.Close()
		return nil, durable.Unreadable(path, err)
	}
	return w, nil
}

// isVoid reports whether a path has no file, or an empty one.
func isVoid(path string) bool {
	info, err := os.Stat(path)
	return durable.Missing(path) || err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// Check returns what is wrong with the file of a stopped server, whose snapshot has that serial. It changes nothing.
func Check(path string, serial uint64) error {
	if isVoid(path) {
		if serial == 0 {
			return nil // the journal has it all
		}
		return lossFault(path, wasLost)
	}
	w, err := openWalk(path)
	if err != nil {
		return err
	}
	defer w.file.Close()
	s, err := surveyAll(w, path, ignored)
	if err != nil {
		return err
	}
	if s.label.Loss == "" && s.label.Serial != nil && *s.label.Serial < serial {
		s.label.Loss = wasLost
	}
	return s.verdict(path)
}

// verdict returns the worst that a survey has found, or nil.
func (s survey) verdict(path string) error {
	switch {
	case s.label.Loss != "":
		return lossFault(path, s.label.Loss)
	case s.flaws.count > 0:
		return fault(path, "is damaged: "+s.flaws.String())
	}
	return nil
}

// IsDamage reports whether an error is of a damaged file, and so whether what came with it is still good.
func IsDamage(err error) bool {
	found, ok := errors.AsType[*durable.Fault](err)
	return ok && found.Fix == Fix
}

// Highest returns the highest job number that can still be read in the file of a stopped server.
func Highest(path string) (highest uint64, err error) {
	if isVoid(path) {
		return 0, nil
	}
	_, err = salvagePath(path, contents{func(j *job.Job) { highest = max(highest, j.ID.Seq) }, ignored.blob})
	return highest, err
}
