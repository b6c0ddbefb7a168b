package job

import (
	"encoding/binary"

	"github.com/kerf-hpc/kerf/internal/wire"
)

// columns holds the fields that every job of a List has, each as its difference from the job before.
// That is several times quicker than CBOR's reflection. Stored lists depend on which fields these are,
// so leave them be: a new field of Job travels in a list's Rests by itself.
type columns struct {
	Numbers wire.Bytes `cbor:"1,keyasint,omitempty"` // varints
	Texts   wire.Bytes `cbor:"2,keyasint,omitempty"`
}

// newColumns has room for jobs with short texts.
func newColumns(jobs int) columns {
	return columns{Numbers: make([]byte, 0, 20*jobs), Texts: make([]byte, 0, 96*jobs)}
}

// sameText stands in place of the length of a text that the job before has too.
const sameText = -1

func numbersOf(j *Job) [7]int64 {
	return [...]int64{int64(j.ID.Seq), int64(j.ID.Index), int64(j.State), int64(j.Holds), j.Created, j.Modified, j.Eligible}
}

func setNumbers(j *Job, n [7]int64) {
	j.ID.Seq, j.ID.Index, j.State, j.Holds, j.Created, j.Modified, j.Eligible = uint64(n[0]), int32(n[1]), State(n[2]), Holds(n[3]), n[4], n[5], n[6]
}

func textsOf(j *Job) [8]*string {
	return [...]*string{&j.Name, &j.Queue, &j.Output, &j.Error, &j.Arguments, (*string)(&j.Script), (*string)(&j.Env), &j.Comment}
}

// take moves the fields out of a job.
func (c *columns) take(j, previous *Job) {
	numbers, texts := numbersOf(previous), textsOf(previous)
	for i, n := range numbersOf(j) {
		c.Numbers = binary.AppendVarint(c.Numbers, n-numbers[i])
	}
	setNumbers(j, [7]int64{})
	for i, text := range textsOf(j) {
		if *text == *texts[i] {
			c.Numbers = binary.AppendVarint(c.Numbers, sameText)
		} else {
			c.Numbers, c.Texts = binary.AppendVarint(c.Numbers, int64(len(*text))), append(c.Texts, *text...)
		}
		*text = ""
	}
}

// give puts the next job's fields back, and reports whether they were whole.
func (c *columns) give(j, previous *Job) (whole bool) {
	whole = true
	next := func() int64 {
		n, size := binary.Varint(c.Numbers)
		c.Numbers, whole = c.Numbers[max(size, 0):], whole && size > 0
		return n
	}
	numbers, texts := numbersOf(previous), textsOf(previous)
	for i := range numbers {
		numbers[i] += next()
	}
	setNumbers(j, numbers)
	for i, text := range textsOf(j) {
		switch length := next(); {
		case length == sameText:
			*text = *texts[i]
		case uint64(length) > uint64(len(c.Texts)):
			return false
		default:
			*text, c.Texts = string(c.Texts[:length]), c.Texts[length:]
		}
	}
	return whole
}
