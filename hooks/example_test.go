package hooks_test

import (
	"log"
	"os"
	"strings"

	"github.com/kerf-hpc/kerf/hooks"
)

// A hook that gives GPU jobs a walltime. A real one reads os.Stdin.
func ExampleServe() {
	event := strings.NewReader(`{"version": 1, "event": "queuejob", "job": {"Resource_List": {"ngpus": 2}}}`)
	err := hooks.Serve(event, os.Stdout, func(in hooks.Input) (out hooks.Output) {
		if in.Job.Get("Resource_List.ngpus") != "" && in.Job.Get("Resource_List.walltime") == "" {
			out.Set = map[string]hooks.Value{"Resource_List.walltime": "01:00:00"}
		}
		return out
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: {"set":{"Resource_List.walltime":"01:00:00"}}
}
