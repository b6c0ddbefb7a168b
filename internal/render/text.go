package render

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/kerf-hpc/kerf/internal/attr"
)

// lineWidth is where PBS folds a value. A line that continues one begins with a tab, which counts 8.
const lineWidth, tabWidth = 79, 8

// Block is a style of "Name = value" lines.
type Block struct {
	Indent    string
	Separator string // between the items of a list; a comma if empty
	Fold      bool
}

// Append appends a line for each attribute.
func (b Block) Append(buf []byte, attrs attr.List) []byte {
	for len(attrs) > 0 {
		values := leading(attrs, sameAttribute)
		start := len(buf)
		buf = appendName(append(buf, b.Indent...), &values[0])
		buf = append(buf, " = "...)
		valueAt := len(buf)
		buf = appendJoined(buf, values, b.Separator)
		if b.Fold && len(buf)-start > lineWidth {
			buf = appendFolded(buf[:valueAt], string(buf[valueAt:]), valueAt-start)
		}
		buf = append(buf, '\n')
		attrs = attrs[len(values):]
	}
	return buf
}

// AppendDSV appends "|Name=value" for each attribute. A backslash escapes a delimiter in a value.
func AppendDSV(buf []byte, attrs attr.List, delimiter string) []byte {
	for len(attrs) > 0 {
		values := leading(attrs, sameAttribute)
		buf = append(appendName(append(buf, delimiter...), &values[0]), '=')
		start := len(buf)
		buf = appendJoined(buf, values, "")
		if bytes.Contains(buf[start:], []byte(delimiter)) {
			buf = append(buf[:start], bytes.ReplaceAll(buf[start:], []byte(delimiter), []byte(`\`+delimiter))...)
		}
		attrs = attrs[len(values):]
	}
	return buf
}

func sameAttribute(a, b *attr.Value) bool {
	return a.Name == b.Name && (a.Kind == attr.Entry || a.Kind == attr.Item && a.Key == b.Key)
}

func appendName(buf []byte, value *attr.Value) []byte {
	buf = append(buf, value.Name...)
	if value.Key != "" && value.Kind != attr.Entry {
		buf = AppendSafe(append(buf, '.'), value.Key)
	}
	return buf
}

func appendJoined(buf []byte, values attr.List, separator string) []byte {
	for i := range values {
		if i > 0 {
			buf = append(buf, cmp.Or(separator, ",")...)
		}
		switch value := &values[i]; value.Kind {
		case attr.Time:
			buf = appendTime(buf, value.Text)
		case attr.Entry:
			// As in PBS, a comma in a variable is escaped, so that the list can be split.
			buf = append(AppendSafe(buf, value.Key), '=')
			buf = AppendSafe(buf, strings.ReplaceAll(value.Text, ",", `\,`))
		default:
			buf = AppendSafe(buf, value.Text)
		}
	}
	return buf
}

// appendFolded breaks a value after a comma where the next part would not fit, and inside a part that fills a line.
func appendFolded(buf []byte, value string, column int) []byte {
	for first := true; value != ""; first = false {
		part := value
		if comma := strings.IndexByte(value, ','); comma >= 0 {
			part = value[:comma+1]
		}
		value = value[len(part):]
		if !first && column+len(part) > lineWidth {
			buf, column = append(buf, "\n\t"...), tabWidth
		}
		for column+len(part) > lineWidth {
			cut := max(lineWidth-column, 0)
			for cut > 0 && !utf8.RuneStart(part[cut]) {
				cut--
			}
			buf, column, part = append(append(buf, part[:cut]...), "\n\t"...), tabWidth, part[cut:]
		}
		buf, column = append(buf, part...), column+len(part)
	}
	return buf
}

// appendTime writes seconds since 1970 as C's ctime does, in the reader's time zone.
func appendTime(buf []byte, seconds string) []byte {
	unix, _ := strconv.ParseInt(seconds, 10, 64)
	// The jobs of a listing mostly share their times, which are dear to format.
	known := lastTime.Load()
	if known == nil || known.unix != unix {
		known = &formattedTime{unix, time.Unix(unix, 0).Format(time.ANSIC)}
		lastTime.Store(known)
	}
	return append(buf, known.text...)
}

type formattedTime struct {
	unix int64
	text string
}

var lastTime atomic.Pointer[formattedTime]
