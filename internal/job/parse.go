package job

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/username"
	selectspec "github.com/kerf-hpc/kerf/select"
)

const (
	maxName     = 236
	holdLetters = "uos"
)

func parseName(text string) (string, error) {
	switch {
	case text == "":
		return "", errors.New("the name is empty")
	case len(text) > maxName:
		return "", fmt.Errorf("a name has at most %d bytes, and this one has %d", maxName, len(text))
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }):
		return "", fmt.Errorf("%+q holds a blank or an invisible character; use _ in its place", text)
	}
	return text, nil
}

// letters returns a parser for any of the allowed letters, each once, or "n", which it turns into none.
func letters(allowed, none string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text = strings.ToLower(text); text == "n" {
			return none, nil
		}
		if text == "" || strings.Trim(text, allowed) != "" {
			return "", fmt.Errorf("%+.40q is neither n nor letters of %q", text, allowed)
		}
		var kept string
		for _, letter := range text {
			if !strings.ContainsRune(kept, letter) {
				kept += string(letter)
			}
		}
		return kept, nil
	}
}

// ParseHolds reads letters of "uos", or "n".
func ParseHolds(text string) (Holds, error) {
	kept, err := letters(holdLetters, "")(text)
	var holds Holds
	for _, letter := range kept {
		holds |= 1 << strings.IndexRune(holdLetters, letter)
	}
	return holds, err
}

func (h Holds) String() string {
	if h&UnpaidHold != 0 {
		h |= SystemHold
	}
	return [...]string{"n", "u", "o", "uo", "s", "us", "os", "uos"}[h&7]
}

func parseJoin(text string) (string, error) {
	choice, err := attr.Choose(text, []string{"oe", "eo", "n"})
	return strings.TrimPrefix(choice, "n"), err
}

func parseMailPoints(text string) (string, error) {
	if text == "j" {
		return "", errors.New("j adds mail for an array's elements, so it needs a, b or e beside it")
	}
	return letters("abej", "n")(text)
}

func parseAddress(text string) (string, error) {
	if strings.HasPrefix(text, "-") || strings.ContainsAny(text, " <>()|/\\\";") {
		return "", fmt.Errorf("%+.80q is not a mail address; write user or user@domain", text)
	}
	return text, nil
}

func parsePath(text string) (string, error) {
	if !strings.HasPrefix(text, "/") {
		return "", fmt.Errorf("%+.80q is not a full path; begin it with /", text)
	}
	return text, nil
}

func parseShell(text string) (string, error) {
	if strings.ContainsAny(text, "@,") {
		return "", errors.New("give one shell for all hosts, such as /bin/bash")
	}
	return parsePath(text)
}

func parseCheckpoint(text string) (string, error) {
	if text != "n" && text != "u" {
		return "", errors.New("no job is checkpointed, so only n and u are taken; use -W warn=USR1@300 to save work in time")
	}
	return text, nil
}

func parseUmask(text string) (string, error) {
	mask, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return "", fmt.Errorf("%+.40q is not an octal mask such as 022", text)
	}
	return strconv.FormatUint(mask, 8), nil
}

func parseSandbox(text string) (string, error) {
	choice, err := attr.Choose(text, []string{"PRIVATE", "HOME"})
	return strings.TrimPrefix(choice, "HOME"), err
}

func parseWarning(text string) (Warning, error) {
	name, lead, timed := strings.Cut(text, "@")
	if _, err := ParseSignal(name); err != nil {
		return Warning{}, err
	}
	before, err := selectspec.ParseDuration(lead)
	if !timed || err != nil {
		return Warning{}, errors.New("write SIGNAL@SECONDS, as in USR1@300")
	}
	return Warning{Signal: strings.TrimPrefix(strings.ToUpper(name), "SIG"), Before: int64(before)}, nil
}

func (w Warning) String() string { return fmt.Sprintf("%s@%d", w.Signal, w.Before) }

// mostQueues bounds "-q a,b", since hooks run and a request is stored once for each queue.
const mostQueues = 64

// ParseQueues reads QUEUE[,QUEUE][@SERVER], where each queue may also have its own @SERVER.
func ParseQueues(text, server string) ([]string, error) {
	if err := attr.CheckText(text); err != nil {
		return nil, err
	}
	var queues []string
	for item := range strings.SplitSeq(text, ",") {
		name, named, _ := strings.Cut(item, "@")
		named, _, _ = strings.Cut(strings.TrimSpace(named), ":")
		if !(Ref{Server: named}).IsOn(server) {
			return nil, fmt.Errorf("this server is %s, not %+.80q", server, named)
		}
		name = strings.TrimSpace(name)
		if name != "" && !slices.Contains(queues, name) {
			queues = append(queues, name)
		}
		if len(queues) > mostQueues {
			return nil, fmt.Errorf("a job names at most %d queues; use a routing queue for more", mostQueues)
		}
	}
	return queues, nil
}

func setQueue(j *Job, setting attr.Setting, _ selectspec.Catalogue) error {
	queues, err := ParseQueues(setting.Value, j.Spec.Server)
	if err != nil {
		return err
	}
	j.Queue, j.Spec.Queues = "", nil
	if len(queues) > 0 {
		j.Queue = queues[0]
	}
	if len(queues) > 1 {
		j.Spec.Queues = queues
	}
	return nil
}

func setArray(j *Job, setting attr.Setting, _ selectspec.Catalogue) error {
	ranges, limit, limited := strings.Cut(setting.Value, "%")
	indices, err := ParseIndices(ranges)
	if err != nil {
		return err
	}
	if n := indices.Len(); n > MaxElements {
		return fmt.Errorf("an array has at most 1,000,000 elements, and this one has %d; split it", n)
	}
	if limited {
		most, err := strconv.ParseUint(strings.TrimSpace(limit), 10, 31)
		if err != nil || most == 0 {
			return fmt.Errorf("%+.40q after %% is not a number of 1 or more", limit)
		}
		j.Spec.MaxRunning = int64(most)
	}
	j.Array = &Array{Submitted: strings.TrimSpace(ranges), All: indices, Remaining: indices.Set()}
	return nil
}

func setUser(j *Job, setting attr.Setting, _ selectspec.Catalogue) error {
	for entry := range strings.SplitSeq(setting.Value, ",") {
		if !slices.Contains(username.Readings(strings.TrimSpace(entry)), j.Spec.User) {
			return fmt.Errorf("a job runs as the user who submits it; log in as %+.40q to submit it", entry)
		}
	}
	return nil
}

func refuseStaging(*Job, attr.Setting, selectspec.Catalogue) error {
	return errors.New("files are not staged; copy them in the script, with cp, rsync or scp, to and from $TMPDIR")
}
