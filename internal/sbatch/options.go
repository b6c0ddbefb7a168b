package sbatch

import (
	"slices"
	"strings"
)

// option is one of sbatch's, under its long name.
type option struct{ name, value string }

func (o option) String() string {
	dashes := "--"[:min(len(o.name), 2)]
	if o.value == "" {
		return dashes + o.name
	}
	return dashes + o.name + "=" + o.value
}

// with returns the option with one part of its value.
func (o option) with(part string) option { return option{o.name, part} }

var longNames = map[byte]string{
	'A': "account", 'a': "array", 'b': "begin", 'C': "constraint", 'c': "cpus-per-task", 'D': "chdir", 'd': "dependency",
	'e': "error", 'G': "gpus", 'H': "hold", 'i': "input", 'J': "job-name", 'k': "no-kill", 'L': "licenses", 'M': "clusters",
	'm': "distribution", 'N': "nodes", 'n': "ntasks", 'O': "overcommit", 'o': "output", 'p': "partition", 'Q': "quiet",
	'q': "qos", 's': "oversubscribe", 't': "time", 'v': "verbose", 'W': "wait", 'w': "nodelist", 'x': "exclude",
}

// switchLetters take no value, so another letter may follow them.
const switchLetters = "HkOQsvW"

// onlyLong are the other options that are translated.
var onlyLong = []string{
	"cpus-per-gpu", "exclusive", "export", "get-user-env", "gpus-per-node", "gpus-per-task", "gres", "mail-type", "mail-user",
	"mem", "mem-per-cpu", "mem-per-gpu", "mincpus", "no-requeue", "ntasks-per-gpu", "ntasks-per-node", "parsable", "requeue",
	"signal", "time-min",
}

var olderNames = map[string]string{"tasks-per-node": "ntasks-per-node", "tasks": "ntasks", "workdir": "chdir"}

// fullName completes an abbreviation, which sbatch takes if it fits only one option.
func fullName(typed string) string {
	known := slices.Clone(onlyLong)
	for _, name := range longNames {
		known = append(known, name)
	}
	if name, isOlder := olderNames[typed]; isOlder {
		return name
	}
	fitting := slices.DeleteFunc(known, func(name string) bool { return !strings.HasPrefix(name, typed) })
	if len(fitting) == 1 {
		return fitting[0]
	}
	return typed
}

func (t *translator) read(lines [][]string) {
	for _, words := range lines {
		if slices.Contains(words, "hetjob") || slices.Contains(words, "packjob") {
			t.note("only the part before hetjob is translated; join the other parts' chunks to the select with +")
			return
		}
		t.readLine(words)
	}
}

func (t *translator) readLine(words []string) {
	var last *option // which the next word may be the value of
	var options []*option
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "--"):
			name, value, _ := strings.Cut(word[2:], "=")
			last = &option{fullName(name), value}
			options = append(options, last)
		case len(word) > 1 && word[0] == '-':
			options = append(options, readLetters(word[1:])...)
			last = options[len(options)-1]
		case last != nil && last.value == "":
			last.value = word
		default:
			t.note("%+.60q is left out, because it is no option", word)
		}
	}
	for _, o := range options {
		t.take(o.name) // of repeats, the last counts
		t.options = append(t.options, *o)
	}
}

func readLetters(letters string) (options []*option) {
	for i := range len(letters) {
		name, known := longNames[letters[i]]
		if !known {
			name = letters[i : i+1]
		}
		if strings.IndexByte(switchLetters, letters[i]) < 0 {
			return append(options, &option{name, letters[i+1:]})
		}
		options = append(options, &option{name: name})
	}
	return options
}

// peek returns an option, and whether it was given.
func (t *translator) peek(name string) (option, bool) {
	at := slices.IndexFunc(t.options, func(o option) bool { return o.name == name })
	if at < 0 {
		return option{name: name}, false
	}
	return t.options[at], true
}

// take is peek for the step that deals with the option.
func (t *translator) take(name string) (option, bool) {
	o, given := t.peek(name)
	t.options = slices.DeleteFunc(t.options, func(o option) bool { return o.name == name })
	return o, given
}
