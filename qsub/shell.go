package qsub

import (
	"bytes"
	"iter"
	"strings"
)

// shellLines yields a script's lines, and whether each begins, and ends, among commands. The rest is data: strings,
// here-documents, and all that follows an exit. It knows only as much of the shell as that takes.
func shellLines(script []byte) iter.Seq[shellLine] {
	return func(yield func(shellLine) bool) {
		var reader shellReader
		for text := range bytes.Lines(script) {
			if !yield(reader.read(text)) {
				return
			}
		}
	}
}

type shellLine struct {
	text                     []byte // with its line end
	beginsInCode, endsInCode bool
}

type shellReader struct {
	quote     byte   // that is open
	endOfText string // the word that closes the here-document that is open
	pasted    bool   // that here-document began on a line with a Windows end, so its own are no data
	exited    bool
}

func (r *shellReader) read(text []byte) shellLine {
	line := strings.TrimRight(string(text), "\r\n")
	switch {
	case r.exited:
		return shellLine{text: text}
	case r.endOfText != "":
		closes := strings.TrimSpace(line) == r.endOfText
		if closes {
			r.endOfText = ""
		}
		return shellLine{text: text, endsInCode: closes || r.pasted}
	}
	beginsInCode := r.quote == 0
	r.scan(line)
	r.pasted = bytes.HasSuffix(text, []byte("\r\n"))
	r.exited = beginsInCode && endsScript(line)
	return shellLine{text, beginsInCode, r.quote == 0}
}

// endsScript reports whether a line that is not indented ends with the command exit.
func endsScript(line string) bool {
	last := strings.Fields(line[strings.LastIndexByte(line, ';')+1:])
	return len(last) > 0 && last[0] == "exit" && line[0] != ' ' && line[0] != '\t' && line[0] != '#'
}

// scan follows the quotes and here-documents that a line opens and closes.
func (r *shellReader) scan(line string) {
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '\\' && r.quote != '\'':
			i++
		case r.quote != 0 && c == r.quote:
			r.quote = 0
		case r.quote != 0:
		case c == '\'' || c == '"':
			r.quote = c
		case c == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t'):
			return
		case strings.HasPrefix(line[i:], "<<<"):
			i += 2
		case strings.HasPrefix(line[i:], "<<") && r.endOfText == "":
			word := strings.TrimLeft(line[i+2:], "- \t\\'\"")
			r.endOfText = word[:strings.IndexAny(word+" ", " \t'\";|&<>)")]
		}
	}
}
