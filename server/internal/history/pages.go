package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
)

// bbolt trusts its pages. On a damaged one it may panic, but it may also recurse or allocate until the process
// dies, or reuse a page that is in use. So this file reads its format (internal/common there) without trusting it.
const (
	boltMagic, boltVersion = 0xED0CDAED, 2

	branchPage, leafPage, freelistPage = 0x01, 0x02, 0x10
	bucketEntry                        = 0x01

	pageHeader   = 16 // id, flags, count, further pages
	elementSize  = 16
	bucketHeader = 16 // root page, sequence
	metaSummed   = 56 // the bytes of a meta page, after its header, that its checksum covers
	longFreelist = 0xFFFF
)

var native = binary.NativeEndian

// page is a page with those that continue it, or a small bucket that lies within a value.
type page []byte

func (p page) flags() uint16 { return native.Uint16(p[8:]) }
func (p page) count() int    { return int(native.Uint16(p[10:])) }

// room returns for how many elements there is room before the first key, which in a sound page is its count.
func (p page) room() int {
	if len(p) < pageHeader+elementSize {
		return 0
	}
	offset := p[pageHeader:]
	if p.flags() == leafPage {
		offset = offset[4:]
	}
	return int(native.Uint32(offset)) / elementSize
}

// most returns how many elements are worth trying, if either number may be damaged.
func (p page) most() int { return min(max(p.count(), p.room()), len(p)/elementSize) }

// element is one entry of a page. In a branch it has a child, and in a leaf a value.
type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
	start, end int // of both, in the page
}

// element returns false for one that does not lie within its page.
func (p page) element(i int) (e element, ok bool) {
	at := pageHeader + i*elementSize
	if at+elementSize > len(p) {
		return e, false
	}
	field := func(n int) int { return int(native.Uint32(p[at+4*n:])) }
	var offset, keyLength, valueLength int
	if p.flags() == branchPage {
		offset, keyLength, e.child = field(0), field(1), native.Uint64(p[at+8:])
	} else {
		offset, keyLength, valueLength, e.isBucket = field(1), field(2), field(3), field(0)&bucketEntry != 0
	}
	e.start = at + offset
	e.end = e.start + keyLength + valueLength
	if keyLength == 0 || e.end > len(p) {
		return e, false
	}
	e.key, e.value = p[e.start:e.start+keyLength], p[e.start+keyLength:e.end]
	return e, true
}

// trimmed cuts off whole pages that no element reaches. A damaged length would claim those of others.
func (p page) trimmed(pageSize uint64) page {
	end := 0
	for i := range p.most() {
		if e, ok := p.element(i); ok {
			end = max(end, e.end)
		}
	}
	return p[:min(uint64(len(p)), (uint64(end)/pageSize+1)*pageSize)]
}

// boltMeta says where one transaction's tree is.
type boltMeta struct{ pageSize, root, freelist, pages, transaction uint64 }

// readMeta returns the newer of the two meta pages that is whole, as bbolt chooses it, or else the zero value.
func readMeta(file io.ReaderAt) (newest boltMeta, err error) {
	for _, offset := range []int64{0, 4 << 10, 16 << 10, 64 << 10} { // the second lies one page on
		data := make([]byte, metaSummed+8)
		if _, err := file.ReadAt(data, offset+pageHeader); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return newest, err
		}
		sum := fnv.New64a()
		sum.Write(data[:metaSummed])
		meta := boltMeta{uint64(native.Uint32(data[8:])), native.Uint64(data[16:]), native.Uint64(data[32:]), native.Uint64(data[40:]), native.Uint64(data[48:])}
		whole := native.Uint32(data) == boltMagic && native.Uint32(data[4:]) == boltVersion && native.Uint64(data[metaSummed:]) == sum.Sum64()
		if whole && (offset == 0 || uint64(offset) == meta.pageSize) && meta.transaction >= newest.transaction {
			newest = meta
		}
	}
	return newest, nil
}

// walk is one reading of a file's pages.
type walk struct {
	file *os.File
	boltMeta
	taken []bool // by page: it is in the tree or on the freelist
	// visit gets each entry of each bucket. The bytes are good only during the call.
	visit func(bucket string, key, value []byte)

	buffers [][]byte // one for each depth
	buckets map[string]bool
	flaws   flaws
	err     error // of reading, which says nothing about the content
}

// flaws is what a reading found wrong.
type flaws struct {
	first string
	count int
	lossy bool // a job or a script may be gone, and not only what can be worked out again
}

func (f *flaws) add(lossy bool, format string, args ...any) {
	if f.count == 0 || lossy && !f.lossy {
		f.first = fmt.Sprintf(format, args...)
	}
	f.count++
	f.lossy = f.lossy || lossy
}

func (f flaws) String() string {
	if f.count > 1 {
		return fmt.Sprintf("%s (the first of %d faults)", f.first, f.count)
	}
	return f.first
}

// newWalk prepares to read a file as of its last transaction. No page of that may change during the walk.
func newWalk(file *os.File) (*walk, error) {
	meta, err := readMeta(file)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	w := &walk{file: file, boltMeta: meta, buckets: map[string]bool{}, visit: func(string, []byte, []byte) {}}
	if meta.pageSize == 0 {
		w.flaws.add(true, "its first pages are not those of a database")
		w.pageSize = uint64(os.Getpagesize())
		w.pages = uint64(info.Size()) / w.pageSize
	}
	if present := uint64(info.Size()) / w.pageSize; present < w.pages {
		w.flaws.add(true, "it is cut short, to %d of %d pages", present, w.pages)
		w.pages = present
	}
	w.taken = make([]bool, w.pages)
	return w, nil
}

// read returns a page that nothing else has taken, or nil. It is good until the next read at that depth.
func (w *walk) read(id uint64, depth int) page {
	if id < 2 || id >= w.pages || w.taken[id] || w.err != nil {
		return nil
	}
	for len(w.buffers) <= depth {
		w.buffers = append(w.buffers, make([]byte, w.pageSize))
	}
	p := w.buffers[depth][:w.pageSize]
	_, w.err = w.file.ReadAt(p, int64(id*w.pageSize))
	if w.err != nil {
		return nil
	}
	const longestPage = 1 << 30
	length := 1 + uint64(native.Uint32(p[12:]))
	if native.Uint64(p) != id || id+length > w.pages || length*w.pageSize > longestPage {
		return nil
	}
	if length > 1 {
		if uint64(cap(p)) < length*w.pageSize {
			w.buffers[depth] = make([]byte, length*w.pageSize)
		}
		p = w.buffers[depth][:length*w.pageSize]
		_, w.err = w.file.ReadAt(p, int64(id*w.pageSize))
		if w.err != nil {
			return nil
		}
	}
	return p
}

// take notes a page as used, up to any part of it that is used already.
func (w *walk) take(id uint64, p page) {
	for next := id; next < id+uint64(len(p))/w.pageSize; next++ {
		if w.taken[next] {
			w.flaws.add(true, "page %d is used twice", next)
			return
		}
		w.taken[next] = true
	}
}

// run reads the tree and the freelist. If it finds no flaw, bbolt can safely use the file.
func (w *walk) run() error {
	if w.root != 0 {
		w.tree("", w.root, 0, nil, nil)
		w.readFreelist()
	}
	for _, name := range allBuckets {
		if len(w.buckets) > 0 && !w.buckets[string(name)] { // a new file has none
			w.flaws.add(holdsContent(string(name)), "its table %q is gone", name)
		}
	}
	for id := uint64(2); id < w.pages && w.flaws.count == 0; id++ {
		if !w.taken[id] {
			w.flaws.add(true, "nothing leads to page %d", id)
		}
	}
	return w.err
}

// tree reads what lies under a page, whose keys must be from low up to high. The bucket "" is that of the others.
func (w *walk) tree(bucket string, id uint64, depth int, low, high []byte) {
	p := w.read(id, depth)
	if p == nil || p.flags() != leafPage && (p.flags() != branchPage || p.count() == 0) {
		w.flaws.add(holdsContent(bucket), "page %d is damaged", id)
		return
	}
	if used := p.trimmed(w.pageSize); len(used) < len(p) {
		w.flaws.add(holdsContent(bucket), "page %d is damaged", id)
		p = used
	}
	w.take(id, p)
	w.elements(bucket, id, p, depth, low, high)
}

func (w *walk) elements(bucket string, id uint64, p page, depth int, low, high []byte) {
	if p.count() != p.room() {
		w.flaws.add(holdsContent(bucket), "page %d is damaged", id)
	}
	previous := element{end: pageHeader + p.count()*elementSize}
	for i := range p.most() {
		e, ok := p.element(i)
		inOrder := bytes.Compare(e.key, previous.key) > 0 && bytes.Compare(e.key, low) >= 0 && (high == nil || bytes.Compare(e.key, high) < 0)
		if !ok || !inOrder || e.start != previous.end || p.flags() == leafPage && e.isBucket != (bucket == "") {
			w.flaws.add(holdsContent(bucket), "page %d is damaged", id)
		}
		previous = e
		switch {
		case !ok:
		case p.flags() == branchPage:
			end := high
			if next, ok := p.element(i + 1); ok && i+1 < p.count() {
				end = next.key
			}
			w.tree(bucket, e.child, depth+1, e.key, end)
		case bucket == "":
			w.bucket(string(e.key), id, e.value, depth+1)
		default:
			w.visit(bucket, e.key, e.value)
		}
	}
}

func (w *walk) bucket(name string, id uint64, value []byte, depth int) {
	w.buckets[name] = true
	switch inline := inlinePage(value); {
	case inline != nil:
		w.elements(name, id, inline, depth, nil, nil)
	case len(value) == bucketHeader:
		w.tree(name, native.Uint64(value), depth, nil, nil)
	default:
		w.flaws.add(holdsContent(name), "its table %q is damaged", name)
	}
}

// inlinePage returns the leaf of a bucket that is too small to have a page of its own, or nil.
func inlinePage(bucket []byte) page {
	if len(bucket) < bucketHeader+pageHeader || native.Uint64(bucket) != 0 {
		return nil
	}
	p := page(bucket[bucketHeader:])
	if p.flags() != leafPage || native.Uint64(p) != 0 || native.Uint32(p[12:]) != 0 {
		return nil
	}
	return p
}

func (w *walk) readFreelist() {
	const damaged = "its list of free pages is damaged"
	p := w.read(w.freelist, 0)
	if p == nil || p.flags() != freelistPage {
		w.flaws.add(false, damaged)
		return
	}
	w.take(w.freelist, p)
	count, ids := uint64(p.count()), p[pageHeader:]
	if count == longFreelist {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if count > uint64(len(ids)/8) {
		w.flaws.add(false, damaged)
		return
	}
	for i := range count {
		id := native.Uint64(ids[8*i:])
		if id < 2 || id >= w.pages || w.taken[id] {
			w.flaws.add(false, damaged)
			return
		}
		w.taken[id] = true
	}
}

// strays follows run. It passes on the entries of the leaves that damage has cut off from the tree.
func (w *walk) strays(visit func(key, value []byte)) error {
	var entries func(p page)
	entries = func(p page) {
		for i := range p.most() {
			e, ok := p.element(i)
			if inline := inlinePage(e.value); inline != nil && e.isBucket && len(inline) < len(p) {
				entries(inline)
			} else if ok {
				visit(e.key, e.value)
			}
		}
	}
	for id := uint64(2); id < w.pages; id++ {
		if p := w.read(id, 0); p != nil && p.flags() == leafPage {
			entries(p)
			id += uint64(len(p.trimmed(w.pageSize)))/w.pageSize - 1 // what continues it is users' text, and no page
		}
	}
	return w.err
}
