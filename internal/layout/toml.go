package layout

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/kerf-hpc/kerf/internal/typed"
	selectspec "github.com/kerf-hpc/kerf/select"
)

type document struct {
	Name  string  `toml:"name"`
	Qmgr  string  `toml:"qmgr"`
	Hosts []group `toml:"hosts"`
}

type group struct {
	Names    string `toml:"names"`
	NCPUs    int    `toml:"ncpus"`
	Mem      string `toml:"mem"`
	Sockets  int    `toml:"sockets"`
	GPUs     int    `toml:"gpus"`
	GPUModel string `toml:"gpu_model"`
	GPUMem   string `toml:"gpu_mem"`
}

var (
	documentKeys = []string{"name", "qmgr", "hosts"}
	groupKeys    = []string{"names", "ncpus", "mem", "sockets", "gpus", "gpu_model", "gpu_mem"}
)

func decode(source []byte) (doc document, err error) {
	text := typed.Clean(source)
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&doc)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return doc, unknownKey(&unknown.Errors[0])
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		return doc, badLine(bad, string(text))
	}
	return doc, err
}

func unknownKey(at *toml.DecodeError) error {
	line, _ := at.Position()
	path := at.Key()
	key, known := path[len(path)-1], documentKeys
	if len(path) > 1 {
		known = groupKeys
	}
	switch {
	case len(path) > 1 && key == "qmgr":
		return fmt.Errorf("line %d: qmgr belongs to the whole layout: move it above the first [[hosts]]", line)
	case len(path) == 1 && slices.Contains(groupKeys, key):
		return fmt.Errorf("line %d: %s belongs to a group of hosts: put [[hosts]] above it", line, key)
	}
	return fmt.Errorf("line %d: unknown key %+q%s: the keys here are %s",
		line, key, selectspec.Suggest(key, known), strings.Join(known, ", "))
}

func badLine(at *toml.DecodeError, text string) error {
	number, _ := at.Position()
	lines := strings.Split(text, "\n")
	line := strings.TrimSpace(lines[min(max(number, 1), len(lines))-1])
	if err := typed.CheckUnquoted(line); err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	cause := strings.TrimPrefix(at.Error(), "toml: ")
	if strings.Contains(cause, "layout.") { // names a Go type
		cause = "a value of the wrong kind"
	}
	return fmt.Errorf(`line %d, %+.60q: %s: counts are bare (ncpus = 32), text is quoted (mem = "64gb"), and each group begins with [[hosts]]`,
		number, line, cause)
}
