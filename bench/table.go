package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"text/tabwriter"
)

// figure is one measurement, with what it is held against.
type figure struct {
	name, unit string
	value      float64
	beside     baseline
	target     target
}

// baseline is a peer's or the floor's figure from the same run, in the same unit. The zero value is none.
type baseline struct {
	name  string
	value float64
}

// target bounds a figure, or its ratio to the baseline. The zero value is none.
type target struct {
	bound           float64
	floor, relative bool
}

func atMost(bound float64) target  { return target{bound: bound} }
func atLeast(bound float64) target { return target{bound: bound, floor: true} }

func (t target) times() target {
	t.relative = true
	return t
}

func (f figure) verdict() (goal, verdict string) {
	t, value := f.target, f.value
	if t.bound == 0 {
		return "", ""
	}
	goal = map[bool]string{true: "≥ ", false: "≤ "}[t.floor] + strconv.FormatFloat(t.bound, 'g', 4, 64)
	if t.relative {
		if goal += "×"; f.beside.value == 0 {
			return goal, "no baseline"
		}
		value /= f.beside.value
	}
	if t.floor && value >= t.bound || !t.floor && value <= t.bound {
		return goal, "met"
	}
	return goal, "MISSED"
}

// section is what one part measured. The two lists are in the same order.
type section struct {
	name        string
	tenth, full []figure
	err         error
}

type table []section

func (t table) failed() bool {
	for _, s := range t {
		if s.err != nil {
			return true
		}
	}
	return false
}

func (t table) write(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "Part\tMeasure\tUnit\tSize %g\tSize %g\tBeside\tRatio\tTarget\t\n", *size/10, *size)
	for _, s := range t {
		for i, f := range s.full {
			var tenth, beside, ratio string
			if i < len(s.tenth) {
				tenth = digits(s.tenth[i].value)
			}
			if f.beside.value != 0 {
				beside, ratio = digits(f.beside.value)+" "+f.beside.name, digits(f.value/f.beside.value)+"×"
			}
			goal, verdict := f.verdict()
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", s.name, f.name, f.unit, tenth, digits(f.value), beside, ratio, goal, verdict)
		}
	}
	w.Flush()
	for _, s := range t {
		if s.err != nil {
			fmt.Fprintf(out, "The part %q FAILED: %v\n", s.name, s.err)
		}
	}
}

// digits rounds to three places that count, but keeps a whole number whole.
func digits(value float64) string {
	if value == math.Trunc(value) || math.Abs(value) >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'f', 2-int(math.Floor(math.Log10(math.Abs(value)))), 64)
}
