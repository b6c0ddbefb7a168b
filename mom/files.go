package mom

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// storedVersion is the version of a MOM's files. They are not synced: they
// serve the MOM's next process, and after a power cut no job is left to find.
const storedVersion = 1

// checksum is the last field of a stored value, and so the file's last bytes. It is of those before it.
// The files of version 0.1.0 have none.
type checksum [4]byte

func checksumOf(data []byte) (sum checksum) {
	binary.BigEndian.PutUint32(sum[:], crc32.ChecksumIEEE(data[:len(data)-len(sum)]))
	return sum
}

// seal encodes a value that ends in a checksum.
func seal(value any) []byte {
	data := wire.Encode(value)
	sum := checksumOf(data)
	copy(data[len(data)-len(sum):], sum[:])
	return data
}

func store(path string, value any) error {
	if err := os.WriteFile(path+".new", seal(value), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

var errDamaged = errors.New("the file is damaged")

// storedFrame is the keys that all stored values have.
type storedFrame struct {
	Version int       `cbor:"1,keyasint"`
	Sum     *checksum `cbor:"20,keyasint"`
}

// load reads what store wrote.
func load[T any](path string) (T, error) {
	var none, value T
	data, err := os.ReadFile(path)
	if err != nil {
		return none, err
	}
	var frame storedFrame
	err = wire.Decode(data, &frame)
	switch {
	case err != nil || frame.Version < 1 || frame.Sum != nil && *frame.Sum != checksumOf(data):
		return none, fmt.Errorf("%s: %w", path, errDamaged)
	case frame.Version > storedVersion:
		return none, durable.Newer(path, frame.Version, storedVersion)
	case wire.Decode(data, &value) != nil:
		return none, fmt.Errorf("%s: %w", path, errDamaged)
	}
	return value, nil
}
