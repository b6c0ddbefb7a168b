package main

import (
	"strings"
	"testing"
)

func TestVerdict(t *testing.T) {
	peer := baseline{"Slurm", 10}
	for _, c := range []struct {
		figure
		want string
	}{
		{figure{value: 100, target: atMost(100)}, "≤ 100 met"},
		{figure{value: 101, target: atMost(100)}, "≤ 100 MISSED"},
		{figure{value: 4999, target: atLeast(5000)}, "≥ 5000 MISSED"},
		{figure{value: 5, beside: peer, target: atMost(0.5).times()}, "≤ 0.5× met"},
		{figure{value: 39, beside: peer, target: atLeast(4).times()}, "≥ 4× MISSED"},
		{figure{value: 39, target: atLeast(4).times()}, "≥ 4× no baseline"},
		{figure{value: 39, beside: peer}, " "},
	} {
		if goal, verdict := c.verdict(); goal+" "+verdict != c.want {
			t.Errorf("%+v: %q %q, want %q", c.figure, goal, verdict, c.want)
		}
	}
}

func TestReaderCountsJobsAcrossWrites(t *testing.T) {
	text := strings.Repeat(`{"Job_Name":"a"},`, 5)
	for size := 1; size <= len(text); size++ {
		var r reader
		for at := 0; at < len(text); at += size {
			must(r.Write([]byte(text[at:min(at+size, len(text))])))
		}
		if r.jobs != 5 {
			t.Errorf("writes of %d bytes: %d jobs, want 5", size, r.jobs)
		}
	}
}
