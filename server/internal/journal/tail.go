package journal

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// tail is a replica's own copy of the records since its snapshots. JetStream gives none out while
// there is no majority, so without it the last of three servers would have only its snapshot.
//
// It is not synced, and holds only committed records, so any of it may be missing. Each file
// is named by its first sequence, and has two frames for a record: a checksum, and the record.
type tail struct {
	series
	file *os.File // nil between files
}

func tailSum(sequence uint64, data []byte) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, sequence), crc32.Checksum(data, castagnoli))
}

func (t *tail) add(sequence uint64, data []byte) {
	if t.file == nil {
		t.file, _ = os.OpenFile(t.path(sequence), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	if t.file != nil && (wire.WriteFrame(t.file, tailSum(sequence, data)) != nil || wire.WriteFrame(t.file, data) != nil) {
		t.cut()
	}
}

// cut makes the next record begin a file.
func (t *tail) cut() {
	if t.file != nil {
		t.file.Close()
		t.file = nil
	}
}

// adopt adds, durably, those of some records that it lacks. They must be in order.
func (t *tail) adopt(records []storedRecord) error {
	for len(records) > 0 {
		lacked, _ := t.read(records[0].sequence, math.MaxUint64, func([]byte) error { return nil })
		if lacked > records[0].sequence {
			records = slices.DeleteFunc(records, func(r storedRecord) bool { return r.sequence < lacked })
			continue
		}
		run := 1
		for run < len(records) && records[run].sequence == lacked+uint64(run) {
			run++
		}
		err := durable.Write(t.path(lacked), func(w io.Writer) (err error) {
			for _, r := range records[:run] {
				err = cmp.Or(err, wire.WriteFrame(w, tailSum(r.sequence, r.data)), wire.WriteFrame(w, r.data))
			}
			return err
		})
		if err != nil {
			return err
		}
		records = records[run:]
	}
	return nil
}

// read passes on the records from one sequence up to another, until one is missing. It returns the first that it did not pass.
func (t *tail) read(next, last uint64, use func(data []byte) error) (uint64, error) {
	for _, sequence := range slices.Backward(t.list()) {
		file, err := openWhole(t.path(sequence))
		if err != nil {
			continue
		}
		defer file.Close()
		for r := bufio.NewReader(file); sequence <= next && next <= last; sequence++ {
			sum, _ := wire.ReadFrame(r)
			data, _ := wire.ReadFrame(r)
			if !slices.Equal(sum, tailSum(sequence, data)) {
				break
			}
			if sequence == next {
				if err := use(data); err != nil {
					return next, err
				}
				next++
			}
		}
	}
	return next, nil
}
