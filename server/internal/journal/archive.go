package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"

	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// An archive is a snapshot, a backup or a copy for a peer:
//
//	magic, header, section..., checksum
//
// A section is wire frames, ended by an empty one. A snapshot has one section, the machine's
// state. The others have three: the machine's export, its state, and the records that follow.
const (
	archiveMagic  = "KERF-ARCHIVE\n"
	archiveFormat = 1
	frameSize     = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type header struct {
	Format   int    `cbor:"1,keyasint,omitempty"`
	Sequence uint64 `cbor:"2,keyasint,omitempty"` // of the last record in the state; with 0 the state is empty
	Epoch    uint64 `cbor:"3,keyasint,omitempty"`
	Whole    bool   `cbor:"4,keyasint,omitempty"` // it has all three sections
}

// section writes the frames of one part of an archive.
type section func(io.Writer) error

// bulk makes a section of a stream of bytes.
func bulk(write func(io.Writer) error) section {
	return func(w io.Writer) error {
		buffer := bufio.NewWriterSize(framer{w}, frameSize)
		if err := write(buffer); err != nil {
			return err
		}
		return buffer.Flush()
	}
}

type framer struct{ w io.Writer }

func (f framer) Write(data []byte) (n int, err error) {
	for n < len(data) && err == nil {
		end := min(n+frameSize, len(data))
		if err = wire.WriteFrame(f.w, data[n:end]); err == nil {
			n = end
		}
	}
	return n, err
}

func writeArchive(file io.Writer, h header, sections ...section) error {
	sum := crc32.New(castagnoli)
	w := io.MultiWriter(file, sum)
	h.Format = archiveFormat
	if _, err := io.WriteString(w, archiveMagic); err != nil {
		return err
	}
	if err := wire.WriteFrame(w, wire.Encode(h)); err != nil {
		return err
	}
	for _, write := range sections {
		if err := write(w); err != nil {
			return err
		}
		if err := wire.WriteFrame(w, nil); err != nil {
			return err
		}
	}
	_, err := file.Write(sum.Sum(nil))
	return err
}

// archive is an open file whose checksum is right.
type archive struct {
	header
	size int64
	file *os.File
	r    *bufio.Reader
}

func openArchive(path string) (*archive, error) {
	file, err := openWhole(path)
	if err != nil {
		return nil, durable.Unreadable(path, err)
	}
	a := &archive{file: file, r: bufio.NewReader(file)}
	if err := a.check(path); err != nil {
		file.Close()
		return nil, blame(path, err)
	}
	return a, nil
}

// wrongContent is the error for an archive that was read, and is not what was written.
type wrongContent struct{ path, what string }

func (w wrongContent) Error() string { return w.path + " " + w.what }

// blame tells a failure to read an archive from a fault in its content.
func blame(path string, err error) error {
	if _, ofSystem := errors.AsType[*fs.PathError](err); ofSystem {
		return durable.Unreadable(path, err)
	}
	if _, told := errors.AsType[wrongContent](err); told || err == nil || errors.Is(err, durable.ErrNewer) || errors.Is(err, ErrReload) {
		return err
	}
	return wrongContent{path, "cannot be decoded: " + err.Error()}
}

var errNoArchive = errors.New("it is not a backup or snapshot of Kerf's")

func readMagic(r io.Reader) error {
	magic := make([]byte, len(archiveMagic))
	_, err := io.ReadFull(r, magic)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if string(magic) != archiveMagic {
		return errNoArchive
	}
	return nil
}

func (a *archive) check(name string) error {
	if err := readMagic(a.r); errors.Is(err, errNoArchive) {
		return wrongContent{name, "is not a backup or snapshot of Kerf's"}
	} else if err != nil {
		return err
	}
	info, err := a.file.Stat()
	if err != nil {
		return err
	}
	a.size = info.Size()
	sum, stored := crc32.New(castagnoli), make([]byte, crc32.Size)
	if _, err := io.Copy(sum, io.NewSectionReader(a.file, 0, a.size-crc32.Size)); err != nil {
		return err
	}
	if _, err := a.file.ReadAt(stored, a.size-crc32.Size); err != nil {
		return err
	}
	if binary.BigEndian.Uint32(stored) != sum.Sum32() {
		return wrongContent{name, "is damaged or cut short: its checksum is wrong"}
	}
	frame, err := wire.ReadFrame(a.r)
	if err == nil {
		err = wire.Decode(frame, &a.header)
	}
	if err == nil && a.Format > archiveFormat {
		err = durable.Newer(name, a.Format, archiveFormat)
	}
	return err
}

func (a *archive) close() { a.file.Close() }

// frames passes on each frame of the next section.
func (a *archive) frames(use func([]byte) error) error {
	for {
		frame, err := wire.ReadFrame(a.r)
		if err != nil || len(frame) == 0 {
			return err
		}
		if err := use(frame); err != nil {
			return err
		}
	}
}

// bulk passes on the next section as a stream of bytes.
func (a *archive) bulk(read func(io.Reader) error) error {
	r := &unframer{r: a.r}
	if err := read(r); err != nil {
		return err
	}
	_, err := io.Copy(io.Discard, r)
	return err
}

// state passes on the next section as a machine's state, which is nil if it is empty.
func (a *archive) state(restore func(io.Reader) error) error {
	return a.bulk(func(state io.Reader) error {
		if a.Sequence == 0 {
			state = nil
		}
		return restore(state)
	})
}

type unframer struct {
	r      io.Reader
	unread []byte
	err    error
}

// Read fills data, because CBOR's decoder checks a value from its start after every read.
func (u *unframer) Read(data []byte) (n int, _ error) {
	for n < len(data) && u.err == nil {
		if len(u.unread) == 0 {
			switch u.unread, u.err = wire.ReadFrame(u.r); {
			case errors.Is(u.err, io.EOF):
				u.err = io.ErrUnexpectedEOF
			case u.err == nil && len(u.unread) == 0:
				u.err = io.EOF
			}
		}
		copied := copy(data[n:], u.unread)
		n, u.unread = n+copied, u.unread[copied:]
	}
	return n, u.err
}
