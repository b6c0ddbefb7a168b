package selectspec

import (
	"fmt"
	"iter"
	"strings"
)

// SyntaxError points at the word of a select or place that is wrong.
type SyntaxError struct {
	Offset int    // of Word in the text, in bytes
	Word   string // empty where something is missing
	Text   string
	Reason string
}

func (e *SyntaxError) Error() string {
	if e.Word == "" || e.Word == e.Text {
		return fmt.Sprintf("in %s: %s", quote(e.Text), e.Reason)
	}
	return fmt.Sprintf("at %s in %s: %s", quote(e.Word), quote(e.Text), e.Reason)
}

// quote shows users' text safely, and spells out characters pasted from a web page.
func quote(text string) string {
	const longest = 80
	if len(text) > longest {
		text = text[:longest] + "..."
	}
	return fmt.Sprintf("%+q", text)
}

// word is a piece of a longer text, without the blanks around it.
type word struct {
	text   string
	offset int
}

func (w word) fail(whole, reason string) error {
	return &SyntaxError{Offset: w.offset, Word: w.text, Text: whole, Reason: reason}
}

// words splits text, which starts at offset, wherever separator stands outside quotes.
func words(text string, offset int, separator byte) iter.Seq[word] {
	return func(yield func(word) bool) {
		start, open := 0, byte(0)
		for i := 0; i <= len(text); i++ {
			switch {
			case i == len(text) || open == 0 && text[i] == separator:
				piece := text[start:i]
				trimmed := strings.TrimSpace(piece)
				if !yield(word{trimmed, offset + start + strings.Index(piece, trimmed)}) {
					return
				}
				start = i + 1
			case text[i] == open:
				open = 0
			case open == 0 && (text[i] == '"' || text[i] == '\''):
				open = text[i]
			}
		}
	}
}

// Suggest returns " (did you mean NAME?)" for the name nearest to a mistyped one, or "" if none is near.
func Suggest(typed string, names []string) string {
	const longestName = 64
	if len(typed) > longestName {
		return ""
	}
	best, least := "", min(len(typed)/3+2, len(typed))
	for _, name := range names {
		if d := editDistance(strings.ToLower(typed), strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	if best == "" {
		return ""
	}
	return " (did you mean " + best + "?)"
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
