package job

import (
	"cmp"
	"strconv"
)

// ID names a job, an array or one element of an array.
type ID struct {
	_     struct{} `cbor:",toarray"`
	Seq   uint64
	Index int32 // of an element; else Single or WholeArray
}

// The Index of an ID that is no element of an array.
const (
	Single     = -1
	WholeArray = -2
)

// IsSubjob reports whether the ID is an element of an array.
func (id ID) IsSubjob() bool { return id.Index >= 0 }

// Parent returns the array of an element.
func (id ID) Parent() ID { return ID{Seq: id.Seq, Index: WholeArray} }

// Subjob returns an element of an array.
func (id ID) Subjob(index int32) ID { return ID{Seq: id.Seq, Index: index} }

// Compare orders jobs by submission, and an array before its elements.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Seq, other.Seq), cmp.Compare(id.Index, other.Index))
}

// String returns 17, 17[] or 17[3].
func (id ID) String() string {
	seq := strconv.FormatUint(id.Seq, 10)
	switch id.Index {
	case Single:
		return seq
	case WholeArray:
		return seq + "[]"
	}
	return seq + "[" + strconv.Itoa(int(id.Index)) + "]"
}

// On returns the full id, such as 17.head.
func (id ID) On(server string) string { return id.String() + "." + server }

// RunID names one attempt to run a job. Run counts from 1.
type RunID struct {
	_   struct{} `cbor:",toarray"`
	Job ID
	Run int32
}

func (id RunID) String() string { return id.Job.String() + "#" + strconv.Itoa(int(id.Run)) }
