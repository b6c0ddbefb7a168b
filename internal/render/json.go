package render

import (
	"unicode/utf8"

	"github.com/kerf-hpc/kerf/internal/attr"
)

// AppendJSON appends the attributes as one JSON object, with a key to a line.
func AppendJSON(buf []byte, attrs attr.List) []byte { return appendObject(buf, attrs, 0) }

// appendObject writes an object whose closing brace is indented by depth.
func appendObject(buf []byte, attrs attr.List, depth int) []byte {
	buf = append(buf, '{')
	for rest := attrs; len(rest) > 0; {
		member := leading(rest, func(a, b *attr.Value) bool { return a.Name == b.Name })
		buf = appendKey(buf, member[0].Name, depth+1)
		if member[0].Key == "" {
			buf = appendValue(buf, member)
		} else {
			buf = appendKeyed(buf, member, depth+1)
		}
		rest = rest[len(member):]
	}
	return appendClose(buf, depth)
}

func appendKeyed(buf []byte, values attr.List, depth int) []byte {
	buf = append(buf, '{')
	for len(values) > 0 {
		member := leading(values, func(a, b *attr.Value) bool { return a.Key == b.Key })
		buf = appendValue(appendKey(buf, member[0].Key, depth+1), member)
		values = values[len(member):]
	}
	return appendClose(buf, depth)
}

// leading returns the first value and the neighbours that belong with it.
func leading(values attr.List, together func(a, b *attr.Value) bool) attr.List {
	n := 1
	for n < len(values) && together(&values[0], &values[n]) {
		n++
	}
	return values[:n]
}

func appendValue(buf []byte, values attr.List) []byte {
	switch last := &values[len(values)-1]; last.Kind {
	case attr.Number:
		return append(buf, last.Text...)
	case attr.Time:
		return append(appendTime(append(buf, '"'), last.Text), '"')
	case attr.Item:
		buf = append(buf, '[')
		for i := range values {
			if i > 0 {
				buf = append(buf, ", "...)
			}
			buf = AppendQuoted(buf, values[i].Text)
		}
		return append(buf, ']')
	default:
		return AppendQuoted(buf, last.Text)
	}
}

const indents = "\n                        "

// appendKey begins a member, after a comma unless the object has just been opened.
func appendKey(buf []byte, key string, depth int) []byte {
	if buf[len(buf)-1] != '{' {
		buf = append(buf, ',')
	}
	return append(AppendQuoted(appendIndent(buf, depth), key), ':')
}

func appendIndent(buf []byte, depth int) []byte { return append(buf, indents[:1+4*depth]...) }

func appendClose(buf []byte, depth int) []byte { return append(appendIndent(buf, depth), '}') }

// AppendQuoted appends text as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
func AppendQuoted(buf []byte, text string) []byte {
	const hex = "0123456789abcdef"
	buf = append(buf, '"')
	start := 0
	for i := 0; i < len(text); {
		if c := text[i]; c-' ' <= '~'-' ' && c != '"' && c != '\\' {
			i++
			continue
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		buf = append(buf, text[start:i]...)
		switch {
		case r == '"' || r == '\\':
			buf = append(buf, '\\', byte(r))
		case r == '\n':
			buf = append(buf, `\n`...)
		case r == '\t':
			buf = append(buf, `\t`...)
		case acts(r):
			buf = append(buf, '\\', 'u', hex[r>>12], hex[r>>8&15], hex[r>>4&15], hex[r&15])
		default:
			buf = utf8.AppendRune(buf, r)
		}
		i += size
		start = i
	}
	return append(append(buf, text[start:]...), '"')
}
