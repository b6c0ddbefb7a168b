package qsub

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/kerf-hpc/kerf/internal/sbatch"
)

const (
	slurmPrefix = "#SBATCH"
	// maxSlurmLines bounds a refusal's length, and the time to word it.
	maxSlurmLines = 200
)

// refuseSlurm refuses a script that is written for Slurm alone, which would run with none of what it asks for.
func refuseSlurm(script []byte, prefix string) error {
	if prefix == "" || !bytes.Contains(script, []byte(slurmPrefix)) {
		return nil
	}
	directives := slurmOnly(script, prefix)
	if len(directives) == 0 {
		return nil
	}
	var lines [][]string
	var notes []string
	for _, text := range directives[:min(len(directives), maxSlurmLines)] {
		args, err := words(text)
		if err != nil {
			notes = append(notes, fmt.Sprintf("%+.60q is left out: %v", slurmPrefix+text, err))
		}
		lines = append(lines, args)
	}
	translation := sbatch.Translate(lines, script)

	var message strings.Builder
	message.WriteString("this script is for Slurm, and its #SBATCH lines are not read here. These lines mean the same:\n\n")
	for _, option := range translation.Options {
		fmt.Fprintf(&message, "%s %s\n", prefix, option)
	}
	message.WriteString("\n")
	for _, note := range append(notes, translation.Notes...) {
		fmt.Fprintf(&message, "- %s\n", note)
	}
	message.WriteString("\nAdd them above the first command. To submit the script as it is, with only the command line's options, add -C ''")
	return errors.New(message.String())
}

// slurmOnly returns what follows each #SBATCH, or nothing if the script also has directives for PBS.
// It stops at a here-document, which may hold another script.
func slurmOnly(script []byte, prefix string) (directives []string) {
	for l := (lines{rest: script}); len(l.rest) > 0; {
		line := strings.TrimSpace(string(l.next()))
		text, isSlurms := strings.CutPrefix(line, slurmPrefix)
		switch {
		case strings.HasPrefix(line, prefix) || strings.HasPrefix(line, defaultPrefix):
			return nil
		case isSlurms && (isOption(text) || strings.TrimSpace(text) == "hetjob"):
			directives = append(directives, text)
		case isCommand(line) && strings.Contains(line, "<<"):
			return directives
		}
	}
	return directives
}
