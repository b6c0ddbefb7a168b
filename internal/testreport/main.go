// Testreport runs "go test" with its arguments, and ends with a list of what was skipped and why.
// With KERF_NO_SKIPS=1 a skip is a failure.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// event is a line of "go test -json".
type event struct {
	Action, Package, Test, Output string
}

type test struct{ pkg, name string }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "testreport:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	command := exec.Command("go", append([]string{"test", "-json"}, args...)...)
	command.Stderr = os.Stderr
	events, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	skipped, err := report(events, os.Stdout)
	if err := errors.Join(err, command.Wait()); err != nil {
		return err
	}
	if skipped > 0 && os.Getenv("KERF_NO_SKIPS") == "1" {
		return errors.New("tests were skipped, and KERF_NO_SKIPS is set")
	}
	return nil
}

// report prints each package's result, and the output of the tests that failed or never ended.
func report(events io.Reader, w io.Writer) (skipped int, err error) {
	output, counts := map[test][]string{}, map[string]int{}
	var skips []string
	for decoder := json.NewDecoder(events); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			return 0, err
		}
		key := test{e.Package, e.Test}
		switch {
		case e.Test == "" && e.Output != "PASS\n" && !strings.HasSuffix(e.Output, "[no test files]\n"):
			fmt.Fprint(w, e.Output)
		case e.Test == "":
		case e.Action == "output":
			output[key] = append(output[key], e.Output)
		case e.Action == "pass" || e.Action == "fail" || e.Action == "skip":
			if counts[e.Action]++; e.Action == "fail" {
				fmt.Fprint(w, strings.Join(output[key], ""))
			} else if e.Action == "skip" {
				skips = append(skips, fmt.Sprintf("skipped %s %s: %s\n", e.Package, e.Test, reason(output[key])))
			}
			delete(output, key)
		}
	}
	for _, unfinished := range output {
		fmt.Fprint(w, strings.Join(unfinished, ""))
	}
	fmt.Fprintf(w, "%s%d passed, %d failed, %d skipped\n", strings.Join(skips, ""), counts["pass"], counts["fail"], len(skips))
	return len(skips), nil
}

// reason returns the last thing that a skipped test said.
func reason(lines []string) string {
	for _, line := range slices.Backward(lines) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "--- ") && !strings.HasPrefix(line, "=== ") {
			return line
		}
	}
	return "no reason given"
}
