package qsub

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kerf-hpc/kerf/internal/attr"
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
// Both systems stop at the first command, so lines below it count only if there are none above.
func slurmOnly(script []byte, prefix string) (directives []string) {
	inHeader := true
	for l := range shellLines(script) {
		line := strings.TrimSpace(string(l.text))
		text, isSlurms := strings.CutPrefix(line, slurmPrefix)
		switch {
		case !l.beginsInCode:
		case strings.HasPrefix(line, prefix) || strings.HasPrefix(line, defaultPrefix):
			return nil
		case isSlurms && (beginsWithDash(text) || strings.TrimSpace(text) == "hetjob"):
			directives = append(directives, text)
		case inHeader && isCommand(line) && len(directives) > 0:
			return directives
		case isCommand(line):
			inHeader = false
		}
	}
	return directives
}

// beginsWithDash also takes the dashes that come with text pasted from a page.
func beginsWithDash(text string) bool {
	first, _ := utf8.DecodeRuneInString(strings.TrimSpace(text))
	return unicode.Is(unicode.Dash, first)
}

// asksOnlySlurmForGPUs finds a script whose translation was left half done.
func asksOnlySlurmForGPUs(script []byte, settings []attr.Setting) bool {
	namesGPUs := func(s attr.Setting) bool { return strings.Contains(strings.ToLower(s.Key+s.Value), "gpu") }
	if !bytes.Contains(script, []byte(slurmPrefix)) || slices.ContainsFunc(settings, namesGPUs) {
		return false
	}
	for l := range shellLines(script) {
		if l.beginsInCode && bytes.HasPrefix(l.text, []byte(slurmPrefix)) && bytes.Contains(l.text, []byte("gpu")) {
			return true
		}
	}
	return false
}
