package main

import (
	"strings"
	"testing"
)

func TestReportShowsFailuresAndSkipsAndHidesTheRest(t *testing.T) {
	const events = `
{"Action":"output","Package":"p","Test":"Good","Output":"chatter\n"}
{"Action":"pass","Package":"p","Test":"Good"}
{"Action":"output","Package":"p","Test":"Bad","Output":"got 1, want 2\n"}
{"Action":"fail","Package":"p","Test":"Bad"}
{"Action":"output","Package":"p","Test":"Root","Output":"    needs root\n"}
{"Action":"output","Package":"p","Test":"Root","Output":"--- SKIP: Root\n"}
{"Action":"skip","Package":"p","Test":"Root"}
{"Action":"output","Package":"p","Test":"Hung","Output":"panic: timed out\n"}
{"Action":"skip","Package":"empty"}`
	var out strings.Builder
	skipped, err := report(strings.NewReader(events), &out)
	want := "got 1, want 2\npanic: timed out\nskipped p Root: needs root\n1 passed, 1 failed, 1 skipped\n"
	if err != nil || skipped != 1 || out.String() != want {
		t.Errorf("got %d, %v and:\n%s", skipped, err, out.String())
	}
}
