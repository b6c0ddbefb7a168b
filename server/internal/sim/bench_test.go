package sim

import (
	"flag"
	"testing"

	"github.com/kerf-hpc/kerf/internal/layout"
)

var trace = flag.String("swf", "", "a trace of a machine with 100 processors, such as KTH-SP2, for BenchmarkTrace")

func BenchmarkTrace(b *testing.B) {
	if *trace == "" {
		b.Skip("give a trace with -swf")
	}
	workload := must(ReadSWF(*trace))
	site := must(layout.Parse([]byte("[[hosts]]\nnames = 'sp2'\nncpus = 100\nmem = '1tb'")))
	for _, order := range []string{"fifo", "fair", "small_first"} {
		b.Run(order, func(b *testing.B) {
			for b.Loop() {
				replay := must(New(site, "set server job_order = "+order, workload))
				replay.Run()
				b.ReportMetric(replay.Summary().Slowdown, "slowdown")
				b.ReportMetric(float64(replay.Summary().LongestWait)/3600, "longest-wait-h")
			}
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
