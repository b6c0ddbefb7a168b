// Kerf-shepherd is the parent of one job's processes on one host. Only a MOM starts it.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/kerf-hpc/kerf/internal/shepherd"
)

// The shepherd changes and discards threads. The main thread stands for the process, so it must never be one of them.
func init() { runtime.LockOSThread() }

func main() {
	if err := shepherd.Serve(os.Args); err != nil {
		fmt.Fprintln(os.Stderr, "kerf-shepherd:", err)
		os.Exit(1)
	}
}
