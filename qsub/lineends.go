package qsub

import (
	"bytes"

	"github.com/kerf-hpc/kerf/internal/typed"
)

// asUnixScript undoes what an editor on another system has done to a script.
// In a Unix script a carriage return is data, unless it ends a command, as in lines pasted from Windows.
func asUnixScript(saved []byte) []byte {
	script := typed.Decode(saved)
	switch {
	case bytes.IndexByte(script, '\r') < 0:
		return script
	case hasWindowsLineEnds(script) || hasOnlyReturns(script):
		return typed.Clean(script)
	case bytes.IndexByte(script, 0) >= 0: // it carries an archive
		return script
	}
	var unix []byte
	for line := range shellLines(script) {
		if command, isWindows := bytes.CutSuffix(line.text, []byte("\r\n")); isWindows && line.endsInCode {
			unix = append(append(unix, command...), '\n')
		} else {
			unix = append(unix, line.text...)
		}
	}
	return unix
}

// hasWindowsLineEnds goes by the first line if that is no command, since no string can be open there.
// Else it goes by all the commands together, because a tool may have put its own header on a user's file.
func hasWindowsLineEnds(script []byte) bool {
	commands := script
	for line := range bytes.Lines(script) {
		if isCommand(string(bytes.TrimSpace(line))) {
			break
		}
		isFirst := len(commands) == len(script)
		if isFirst && bytes.HasSuffix(line, []byte("\r\n")) {
			return true
		}
		commands = commands[len(line):]
	}
	windowsEnds := bytes.Count(commands, []byte("\r\n"))
	return windowsEnds > 0 && windowsEnds == bytes.Count(commands, []byte("\n"))
}

// hasOnlyReturns tells a file whose lines end in a bare carriage return from one command that holds some.
func hasOnlyReturns(script []byte) bool {
	line, rest, _ := bytes.Cut(script, []byte("\n"))
	return len(rest) == 0 && (bytes.HasPrefix(line, []byte("#")) || bytes.HasSuffix(line, []byte("\r")))
}
