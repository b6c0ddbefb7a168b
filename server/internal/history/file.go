package history

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

const version = 1

var (
	metaBucket     = []byte("meta")
	jobsBucket     = []byte("jobs")     // id: a job or an array
	elementsBucket = []byte("elements") // id: an element of an array
	byUserBucket   = []byte("by-user")  // user, 0, id
	byEndBucket    = []byte("by-end")   // time, id
	blobsBucket    = []byte("blobs")    // digest: content
	usedBucket     = []byte("used")     // digest: the end of its last job, if that is long after its date
	allBuckets     = [][]byte{metaBucket, jobsBucket, elementsBucket, byUserBucket, byEndBucket, blobsBucket, usedBucket}

	versionKey = []byte("version")
	labelKey   = []byte("label")
)

// holdsContent reports whether a bucket may have something that cannot be worked out from the others.
func holdsContent(bucket string) bool {
	return bucket != string(byUserBucket) && bucket != string(byEndBucket) && bucket != string(usedBucket)
}

func bucketOf(tx *bbolt.Tx, id job.ID) *bbolt.Bucket {
	if id.IsSubjob() {
		return tx.Bucket(elementsBucket)
	}
	return tx.Bucket(jobsBucket)
}

// label is what a file says of itself. Every write renews it.
type label struct {
	// Serial is that of the last snapshot whose jobs and scripts are all here. It is nil if that is not known.
	Serial *uint64 `cbor:"1,keyasint,omitempty"`
	// Transaction wrote the label. Release 0.1.0 leaves the label as it is, so after a later one Serial says nothing.
	Transaction uint64 `cbor:"2,keyasint,omitempty"`
	// Loss says why jobs and scripts may be missing. It stays until a repair.
	Loss string `cbor:"3,keyasint,omitempty"`
	// LossUpTo is the highest job that may be missing, or 0 while the state has yet to say.
	LossUpTo uint64 `cbor:"4,keyasint,omitempty"`
	// LossSerial, if it is not 0, says that a whole file with at least this Serial has all that is missing.
	LossSerial uint64 `cbor:"5,keyasint,omitempty"`
}

// readLabel returns the label of a file as of a transaction. One that cannot be read says nothing.
func readLabel(data []byte, transaction uint64) label {
	var l label
	if wire.Decode(data, &l) != nil {
		return label{}
	}
	if l.Transaction != transaction {
		l.Serial = nil
	}
	return l
}

// errPages is the cause of an error that a damaged page has led to.
var errPages = errors.New("a page is damaged")

// guarded turns into an error a panic of bbolt's, and a fault on its mapping of a file that has been cut short.
func guarded(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w (%.100v)", errPages, cause)
		}
	}()
	return work()
}

// file is an open database, whose pages were sound when it was opened.
type file struct {
	db     *bbolt.DB
	handle *os.File // the one that db uses

	// The last transaction that was committed, and the last that was begun.
	committed, begun atomic.Uint64

	beginning sync.Mutex
	// jammed says that bbolt has panicked where it may hold a lock, so that to use it again could block for ever.
	jammed atomic.Bool
}

// roomToGrow returns how much address space to map for a file, which costs no memory. To map more, bbolt
// must wait for every reader, and so all would stand still behind a backup that goes over a slow line.
func roomToGrow() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur != unix.RLIM_INFINITY {
		return 0 // under "ulimit -v" the heap needs it
	}
	return 16 << 30
}

// openFile opens or creates a database.
func openFile(path string) (*file, error) {
	f := &file{}
	options := &bbolt.Options{Timeout: 5 * time.Second, FreelistType: bbolt.FreelistMapType, InitialMmapSize: roomToGrow()}
	options.OpenFile = func(path string, flag int, mode os.FileMode) (_ *os.File, err error) {
		f.handle, err = os.OpenFile(path, flag, mode)
		return f.handle, err
	}
	err := guarded(func() (err error) {
		f.db, err = bbolt.Open(path, 0o600, options)
		return err
	})
	if err != nil {
		return nil, durable.Unreadable(path, err)
	}
	if options.InitialMmapSize > 0 {
		f.db.AllocSize = 0 // under so large a mapping, bbolt would else add 16 MiB to even the smallest file
	}
	meta, err := readMeta(f.handle)
	if err != nil {
		return nil, errors.Join(durable.Unreadable(path, err), f.close())
	}
	f.committed.Store(meta.transaction)
	f.begun.Store(meta.transaction)
	return f, nil
}

func (f *file) close() error {
	if f.jammed.Load() {
		return f.handle.Close()
	}
	return f.db.Close()
}

func (f *file) begin(writable bool) (tx *bbolt.Tx, err error) {
	f.beginning.Lock()
	defer f.beginning.Unlock()
	if f.jammed.Load() {
		return nil, errPages
	}
	err = guarded(func() (err error) {
		tx, err = f.db.Begin(writable)
		return err
	})
	if errors.Is(err, errPages) {
		f.jammed.Store(true)
	}
	return tx, err
}

func (f *file) view(read func(*bbolt.Tx) error) error {
	earliest := f.committed.Load()
	tx, err := f.begin(false)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // fails only for a transaction that is closed
	if id := uint64(tx.ID()); id < earliest || id > f.begun.Load() {
		return fmt.Errorf("%w (something else has written to the file)", errPages)
	}
	return guarded(func() error { return read(tx) })
}

// update makes a change, and stores a label with it. Its callers take turns.
func (f *file) update(l label, change func(*bbolt.Tx) error) error {
	if f.isOverwritten() {
		return errPages
	}
	tx, err := f.begin(true)
	if err != nil {
		return err
	}
	l.Transaction = uint64(tx.ID())
	f.begun.Store(l.Transaction)
	err = guarded(func() error {
		defer tx.Rollback() //nolint:errcheck // fails only after a commit
		if err := change(tx); err != nil {
			return err
		}
		if err := tx.Bucket(metaBucket).Put(labelKey, wire.Encode(l)); err != nil {
			return err
		}
		return tx.Commit()
	})
	if errors.Is(err, errPages) {
		f.jammed.Store(true)
	}
	if meta, unread := readMeta(f.handle); unread == nil { // even a commit that fails may have reached the file
		f.committed.Store(meta.transaction)
	}
	return err
}

func makeBuckets(tx *bbolt.Tx) error {
	for _, name := range allBuckets {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(versionKey, wire.Encode(version))
}

// isAt reports whether a path still leads to this file.
func (f *file) isAt(path string) bool {
	there, _ := os.Stat(path)
	own, _ := f.handle.Stat()
	return os.SameFile(there, own)
}

// isOverwritten reports whether something else has written to this file, as cp does. bbolt would then reuse pages that are in use.
func (f *file) isOverwritten() bool {
	meta, err := readMeta(f.handle)
	return err == nil && meta.transaction != f.committed.Load()
}
