package qsub

import "strings"

// scriptOf returns a script that gives way to a command. A job's shell starts only scripts.
func scriptOf(command []string) []byte {
	script := "#!/bin/sh\nexec"
	for _, word := range command {
		script += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return []byte(script + "\n")
}
