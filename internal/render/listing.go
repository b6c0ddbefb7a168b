package render

import (
	"strconv"
	"time"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/version"
)

// Format is JSON, delimited values, or else blocks of text.
type Format struct {
	JSON      bool
	Delimiter string
}

// Listing prints named objects one after another, so that any number of them can stream.
type Listing struct {
	Format
	Block
	Section string // the JSON key of the objects, such as "Jobs"
	Heading string // what stands before an object's name, such as "Job Id: "
	begun   bool   // an object has been written
}

// Begin appends what comes before the first object.
func (l *Listing) Begin(buf []byte, server string) []byte {
	if !l.JSON {
		return buf
	}
	buf = strconv.AppendInt(appendKey(append(buf, '{'), "timestamp", 1), time.Now().Unix(), 10)
	buf = AppendQuoted(appendKey(buf, "pbs_version", 1), version.PBS)
	buf = AppendQuoted(appendKey(buf, "pbs_server", 1), server)
	return append(appendKey(buf, l.Section, 1), '{')
}

// Append appends one object.
func (l *Listing) Append(buf []byte, name string, attrs attr.List) []byte {
	if l.JSON {
		if l.begun {
			buf = append(buf, ',')
		}
		l.begun = true
		return appendObject(append(AppendQuoted(appendIndent(buf, 2), name), ':'), attrs, 2)
	}
	buf = AppendSafe(append(buf, l.Heading...), name)
	if l.Delimiter != "" {
		return append(AppendDSV(buf, attrs, l.Delimiter), '\n')
	}
	return append(l.Block.Append(append(buf, '\n'), attrs), '\n')
}

// End appends what comes after the last object.
func (l *Listing) End(buf []byte) []byte {
	if !l.JSON {
		return buf
	}
	return append(appendClose(appendClose(buf, 1), 0), '\n')
}
