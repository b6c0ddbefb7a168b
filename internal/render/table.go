package render

import (
	"slices"
	"time"
	"unicode/utf8"
)

// Columns are the widths of a table's columns. As in printf, a negative one is aligned left.
// Text on the left is cut to fit and then ends in "*". Numbers, on the right, are never cut.
type Columns []int

// Append appends a row, without a line end.
func (columns Columns) Append(buf []byte, cells ...string) []byte {
	for i, cell := range cells {
		if i > 0 {
			buf = append(buf, ' ')
		}
		cell = Safe(cell)
		width, length := columns[i], utf8.RuneCountInString(cell)
		switch {
		case width >= 0:
			buf = append(appendBlanks(buf, width-length), cell...)
		case length > -width:
			buf = append(append(buf, Prefix(cell, -width-1)...), '*')
		default:
			buf = appendBlanks(append(buf, cell...), -width-length)
		}
	}
	return buf
}

// Widened returns columns in which none of the cells is cut.
func (columns Columns) Widened(cells []string) Columns {
	wide := slices.Clone(columns)
	for i, cell := range cells {
		if wide[i] < 0 {
			wide[i] = min(wide[i], -utf8.RuneCountInString(Safe(cell)))
		}
	}
	return wide
}

// Prefix returns at most the first n characters of text.
func Prefix(text string, n int) string {
	for i := range text {
		if n--; n < 0 {
			return text[:i]
		}
	}
	return text
}

func appendBlanks(buf []byte, n int) []byte {
	for range n {
		buf = append(buf, ' ')
	}
	return buf
}

// Moment returns a time with as much of its date as a reader needs now.
func Moment(at, now time.Time) string {
	switch {
	case at.Format(time.DateOnly) == now.Format(time.DateOnly):
		return at.Format("Today 15:04")
	case at.After(now) && at.Before(now.AddDate(0, 0, 6)):
		return at.Format("Mon 15:04")
	case at.Year() == now.Year():
		return at.Format("Mon Jan 02 15:04")
	}
	return at.Format("Mon Jan 02 2006 15:04")
}
