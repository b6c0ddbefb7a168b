package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// measureScheduler runs the scheduler's own Go benchmarks, since no program outside the server may import it.
func measureScheduler(l *lab) {
	var out bytes.Buffer
	command := exec.CommandContext(l.ctx, "go", "test", "github.com/kerf-hpc/kerf/server/internal/sched",
		"-run=^$", "-bench=Event", "-benchtime=500x", "-timeout=0", fmt.Sprint("-hosts=", l.scaled(10_000)), fmt.Sprint("-jobs=", l.scaled(1_000_000)))
	command.Stdout = &out
	check(finish(command))
	for line := range strings.Lines(out.String()) {
		result, isResult := strings.CutPrefix(line, "BenchmarkEvent/")
		if !isResult {
			continue
		}
		words := strings.Fields(result)
		name := strings.ReplaceAll(strings.TrimRight(words[0], "-0123456789"), "-", " ")
		metric := func(unit string) float64 { return must(strconv.ParseFloat(words[slices.Index(words, unit)-1], 64)) }
		l.report(figure{name: name + ": median", unit: "ms", value: metric("median-ms"), target: atMost(10)})
		l.report(figure{name: name + ": 99th percentile", unit: "ms", value: metric("p99-ms"), target: atMost(100)})
	}
	expect(len(l.figures) > 0, "the scheduler's benchmarks gave no result: %.500s", &out)
}
