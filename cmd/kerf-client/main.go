// Kerf-client is every PBS command in one small program. It acts as the name that it is called by.
package main

import (
	"os"
	"path/filepath"

	"github.com/kerf-hpc/kerf/internal/commands"
)

func main() { os.Exit(commands.Run(filepath.Base(os.Args[0]), os.Args[1:])) }
