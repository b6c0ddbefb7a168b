package journal

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/highwayhash"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/server/internal/broker"
)

// NATS cuts a block off at its first damaged message when it starts, with all that is whole behind that. So the
// stream's files are first read here, which changes nothing. Their format is that of filestore.go in nats-server:
//
//	length(4) sequence(8) time(8) subject's length(2) subject [headers' length(4) headers] payload checksum(8)
const (
	messageHeader = 22
	messageSum    = 8
	hasHeadersBit = 1 << 31 // in the length
	erasedBit     = 1 << 63 // in the sequence
	tombstoneBit  = 1 << 62 // in the sequence, of a message that says that another has been trimmed
)

var little = binary.LittleEndian

func streamDir(store string) string {
	return filepath.Join(store, "jetstream", string(broker.Store), "streams", streamName)
}

func natsHash(name string) hash.Hash64 {
	key := sha256.Sum256([]byte(name))
	sum, _ := highwayhash.New64(key[:]) // fails only for a key of another length
	return sum
}

// message is one entry of a block.
type message struct {
	length   int
	sequence uint64 // with its bits
	payload  []byte
	// misleading says that it is whole but for the headers' length, which the checksum leaves out.
	misleading bool
}

// parseMessage returns false unless data begins with a whole message.
func parseMessage(data []byte, sum hash.Hash64) (m message, whole bool) {
	if len(data) < messageHeader+messageSum {
		return m, false
	}
	m.length, m.sequence = int(little.Uint32(data)&^hasHeadersBit), little.Uint64(data[4:])
	hasHeaders := little.Uint32(data)&hasHeadersBit != 0
	subjectEnd := messageHeader + int(little.Uint16(data[20:]))
	body := subjectEnd
	if hasHeaders {
		body += 4
	}
	if m.length > len(data) || body+messageSum > m.length {
		return m, false
	}
	m.payload = data[body : m.length-messageSum]
	sum.Reset()
	sum.Write(data[4:20])
	sum.Write(data[messageHeader:subjectEnd])
	sum.Write(m.payload)
	if !bytes.Equal(sum.Sum(nil), data[m.length-messageSum:m.length]) {
		return m, false
	}
	if hasHeaders {
		const headersEnd = "\r\n\r\n"
		var headers []byte
		headers, m.payload, _ = bytes.Cut(m.payload, []byte(headersEnd))
		m.misleading = len(headers)+len(headersEnd) != int(little.Uint32(data[subjectEnd:]))
	}
	return m, true
}

// nextMessage returns where a message may begin after the start of data, or the length of data.
func nextMessage(data []byte) int {
	const subjectAt = messageHeader - 2
	subject := append(little.AppendUint16(nil, uint16(len(streamSubject))), streamSubject...)
	found := bytes.Index(data[min(len(data), subjectAt+1):], subject)
	if found < 0 {
		return len(data)
	}
	return found + 1
}

// stored is what a reading of a stream's files has found.
type stored struct {
	flaws   []*durable.Fault // without a fix
	torn    string           // the last block, if it ends in part of a message, as it may after a crash
	last    string           // the last block
	trimmed uint64           // NATS no longer gives out this record
}

func (s *stored) flaw(path, what string) {
	s.flaws = append(s.flaws, &durable.Fault{Path: path, What: what})
}

// readStore passes on every whole record in a store, also beyond damage. It fails only if a file cannot be read.
func readStore(store string, use func(sequence uint64, data []byte)) (found stored, err error) {
	dir := filepath.Join(streamDir(store), "msgs")
	if err := found.checkSettings(streamDir(store)); err != nil {
		return found, err
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !durable.Missing(dir) {
		return found, durable.Unreadable(dir, err)
	}
	var indices []int
	for _, entry := range entries {
		number, isBlock := strings.CutSuffix(entry.Name(), ".blk")
		if index, err := strconv.Atoi(number); err == nil && isBlock {
			indices = append(indices, index)
		}
	}
	slices.Sort(indices)
	for _, index := range indices {
		path := filepath.Join(dir, fmt.Sprintf("%d.blk", index))
		data, err := os.ReadFile(path)
		if err != nil && !durable.Missing(path) { // a running server may have trimmed it away
			return found, durable.Unreadable(path, err)
		}
		if found.torn != "" {
			found.flaw(found.torn, "is damaged or cut short")
		}
		found.last, found.torn = path, ""
		found.readBlock(data, natsHash(fmt.Sprintf("%s-%d", streamName, index)), use)
	}
	return found, nil
}

func (s *stored) readBlock(data []byte, sum hash.Hash64, use func(sequence uint64, data []byte)) {
	flawed := false
	for len(data) > 0 {
		m, whole := parseMessage(data, sum)
		if !whole {
			s.torn, data = s.last, data[nextMessage(data):]
			continue
		}
		flawed = flawed || s.torn != "" || m.misleading
		s.torn, data = "", data[m.length:]
		switch {
		case m.sequence&tombstoneBit != 0:
			s.trimmed = max(s.trimmed, m.sequence&^tombstoneBit)
		case m.sequence != 0 && m.sequence&erasedBit == 0:
			use(m.sequence, m.payload)
		}
	}
	if flawed {
		s.flaw(s.last, "is damaged")
	}
}

// checkSettings finds what would make NATS pass over the whole stream.
func (s *stored) checkSettings(dir string) error {
	if durable.Missing(dir) {
		s.flaw(dir, "is gone")
		return nil
	}
	paths := [...]string{filepath.Join(dir, "meta.inf"), filepath.Join(dir, "meta.sum")}
	var texts [len(paths)][]byte
	for i, path := range paths {
		if durable.Missing(path) {
			s.flaw(path, "is gone")
			return nil
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return durable.Unreadable(path, err)
		}
		texts[i] = text
	}
	sum := natsHash(streamName)
	sum.Write(texts[0])
	if hex.EncodeToString(sum.Sum(nil)) != string(texts[1]) {
		s.flaw(paths[0], "does not match "+paths[1])
	}
	return nil
}

// storedRecord is a record with its sequence.
type storedRecord struct {
	sequence uint64
	data     []byte
}

// recordsIn returns what readStore finds, in order and each once.
func recordsIn(store string) (records []storedRecord, found stored, err error) {
	found, err = readStore(store, func(sequence uint64, data []byte) { records = append(records, storedRecord{sequence, data}) })
	slices.SortStableFunc(records, func(a, b storedRecord) int { return cmp.Compare(a.sequence, b.sequence) })
	return slices.CompactFunc(records, func(a, b storedRecord) bool { return a.sequence == b.sequence }), found, err
}
