package history

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// sealed is a job's record, which ends with a checksum of all before it. Release 0.1.0 wrote none, and reads past it.
type sealed struct {
	job.Quick
	Sum [crc32.Size]byte `cbor:"1801810534,keyasint"`
}

var (
	// sumMark is the key and the type of Sum. The key is long, so that no record without one ends like this by chance.
	sumMark    = []byte("\x1akerf\x44")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func encode(j *job.Job) []byte {
	data := wire.Encode(sealed{Quick: j.Quick()})
	body := data[:len(data)-crc32.Size]
	return binary.BigEndian.AppendUint32(body, crc32.Checksum(body, castagnoli))
}

// decode returns nil for a record that is damaged.
func decode(data []byte) *job.Job {
	body := data[:max(0, len(data)-crc32.Size)]
	if bytes.HasSuffix(body, sumMark) && crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(data[len(body):]) {
		return nil
	}
	var j job.Job
	if wire.Decode(data, (*job.Shared)(&j)) != nil || j.End == nil || (j.ID.Index == job.WholeArray) != (j.Array != nil) {
		return nil
	}
	return &j
}

// decodeAt is decode for a record that must belong under a key.
func decodeAt(id, data []byte) *job.Job {
	j := decode(data)
	if j == nil || !bytes.Equal(key(j.ID), id) {
		return nil
	}
	return j
}

// matches reports whether content is what a dated digest names.
func matches(digest job.Digest, content []byte) bool {
	return len(content) > 0 && job.DigestOf(content).Dated(digest.Date()) == digest
}

const keySize = 12

// key sorts as job.ID.Compare does.
func key(id job.ID) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(make([]byte, 0, keySize), id.Seq), uint32(id.Index-job.WholeArray))
}

// idOf reads the id at the end of a key. It is zero for a key that is too short.
func idOf(key []byte) job.ID {
	if len(key) < keySize {
		return job.ID{}
	}
	key = key[len(key)-keySize:]
	return job.ID{Seq: binary.BigEndian.Uint64(key), Index: int32(binary.BigEndian.Uint32(key[8:])) + job.WholeArray}
}

func userPrefix(user string) []byte { return append([]byte(user), 0) }

func timeKey(unix int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(unix)) }

func userKey(j *job.Job) []byte { return append(userPrefix(j.Spec.User), key(j.ID)...) }

func endKey(j *job.Job) []byte { return append(timeKey(j.End.Time), key(j.ID)...) }
