// Package selectspec reads and prints PBS's resource requests: select, place, sizes and durations.
package selectspec

import (
	"fmt"
	"strconv"
	"strings"
)

// The most chunks that one job may ask for, and the most terms that it may write them in.
const (
	MaxChunks = 100_000
	MaxTerms  = 10_000
)

// Select is the value of "-l select=": terms joined by "+".
type Select []Term

// Term asks for Count equal chunks. Each chunk lies on one host.
type Term struct {
	Count     int       `cbor:"1,keyasint"`
	Resources Resources `cbor:"2,keyasint,omitempty"`
}

// Parse reads "[N:]resource=value[:resource=value...][+...]". Its errors are *SyntaxError.
func Parse(text string, known Catalogue) (Select, error) {
	var terms Select
	chunks := 0
	for piece := range words(text, 0, '+') {
		term, err := parseTerm(text, piece, known)
		if err != nil {
			return nil, err
		}
		if chunks += term.Count; chunks > MaxChunks {
			return nil, piece.fail(text, tooManyChunks)
		}
		if len(terms) == MaxTerms {
			return nil, piece.fail(text, "a select has at most 10,000 terms; write equal chunks once, with their number")
		}
		terms = append(terms, term)
	}
	return terms, nil
}

const tooManyChunks = "a job has at most 100,000 chunks; give each more cores, as in 800:ncpus=128:mpiprocs=128"

func parseTerm(whole string, piece word, known Catalogue) (Term, error) {
	term, first := Term{Count: 1}, true
	for part := range words(piece.text, piece.offset, ':') {
		name, text, isResource := strings.Cut(part.text, "=")
		switch {
		case part.text == "":
			return Term{}, part.fail(whole, `something is missing beside a ":" or "+"; write [N:]resource=value[:...][+...]`)
		case isResource:
			resource, err := parseChunkResource(strings.TrimSpace(name), text, known)
			if err != nil {
				return Term{}, part.fail(whole, err.Error())
			}
			if term.Resources.Has(resource.Name) {
				return Term{}, part.fail(whole, resource.Name+" is given twice in one chunk; remove one")
			}
			term.Resources = append(term.Resources, resource)
		case !first:
			return Term{}, part.fail(whole, "expected resource=value; the number of chunks comes first, as in 2:ncpus=4")
		default:
			count, err := parseCount(part.text)
			if err != nil {
				return Term{}, part.fail(whole, err.Error())
			}
			term.Count = count
		}
		first = false
	}
	return term, nil
}

func parseCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	switch {
	case strings.Trim(text, "0123456789") != "" || count == 0:
		return 0, fmt.Errorf("expected a number of chunks, 1 or more, or resource=value")
	case err != nil || count > MaxChunks:
		return 0, fmt.Errorf("%s", tooManyChunks)
	}
	return count, nil
}

func parseChunkResource(name, text string, known Catalogue) (Resource, error) {
	def, err := known.Find(name)
	if err != nil {
		return Resource{}, err
	}
	if !def.PerChunk {
		return Resource{}, fmt.Errorf("%s is for the whole job; give it outside select, as -l %s=...", def.Name, def.Name) //nolint:staticcheck // the dots stand for a value
	}
	value, err := def.Type.Parse(text)
	if err != nil {
		return Resource{}, fmt.Errorf("%s: %w", def.Name, err)
	}
	return Resource{def.Name, value}, nil
}

// WithDefaults returns a select whose chunks also have the defaults that they do not name.
func (s Select) WithDefaults(defaults Resources) Select {
	filled := make(Select, len(s))
	for i, term := range s {
		filled[i] = Term{term.Count, term.Resources.WithDefaults(defaults)}
	}
	return filled
}

// Chunks returns the number of chunks.
func (s Select) Chunks() int {
	chunks := 0
	for _, term := range s {
		chunks += term.Count
	}
	return chunks
}

// Totals returns the sum over all chunks of each resource that adds up.
func (s Select) Totals(known Catalogue) (Resources, error) {
	var totals Resources
	for _, term := range s {
		for _, resource := range term.Resources {
			def, err := known.Find(resource.Name)
			if err != nil {
				return nil, err
			}
			if !def.AddsUp() {
				continue
			}
			before, _ := totals.Get(def.Name)
			sum, ok := before.AddTimes(int64(term.Count), resource.Value)
			if !ok {
				return nil, fmt.Errorf("the chunks' total of %s is too large", def.Name)
			}
			totals = totals.With(def.Name, sum)
		}
	}
	return totals, nil
}

// FollowsGPUs reports whether a chunk leaves its cores to follow its GPUs.
func (t Term) FollowsGPUs() bool { return t.Resources.N("ngpus") > 0 && !t.Resources.Has("ncpus") }

// WithImpliedGPU returns a chunk that has one GPU, if it says what sort of GPU it wants and not how many.
func (r Resources) WithImpliedGPU() Resources {
	if (r.Has("gpu_model") || r.Has("gpu_mem")) && !r.Has("ngpus") {
		return r.With("ngpus", Count(1))
	}
	return r
}

// Ranks returns the lines that one chunk adds to PBS_NODEFILE.
func (t Term) Ranks() int {
	if value, given := t.Resources.Get("mpiprocs"); given {
		return int(value.N)
	}
	return 1
}

func (s Select) String() string {
	var text strings.Builder
	for i, term := range s {
		if i > 0 {
			text.WriteByte('+')
		}
		text.WriteString(strconv.Itoa(term.Count))
		for _, resource := range term.Resources {
			value := resource.Value.String()
			if strings.ContainsAny(value, ":+,") {
				value = `"` + value + `"`
			}
			text.WriteString(":" + resource.Name + "=" + value)
		}
	}
	return text.String()
}
