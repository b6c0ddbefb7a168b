package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/kerf-hpc/kerf/internal/durable"
)

// writeOutput replaces a file, which only its owner may read, once all of it is there. "-" is standard output.
func writeOutput(path string, fill func(io.Writer) error) error {
	if path == "-" {
		if err := closeToOthers(os.Stdout); err != nil {
			return err
		}
		return fill(os.Stdout)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file: name one, or - for standard output", path)
	}
	if folder := filepath.Dir(path); durable.Missing(folder) {
		return fmt.Errorf("there is no folder %s: make it, or name a file elsewhere", folder)
	}
	return durable.Write(path, fill)
}

// closeToOthers is for a file that the shell has made with ">", which the usual umask leaves readable by all.
func closeToOthers(file *os.File) error {
	const othersRights = 0o077
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Mode()&othersRights == 0 {
		return err
	}
	if err := file.Chmod(info.Mode() &^ othersRights); err != nil {
		return fmt.Errorf("others can read the file on standard output, and that cannot be changed (%w): run chmod go= on it, or use a file of your own", err)
	}
	return nil
}
