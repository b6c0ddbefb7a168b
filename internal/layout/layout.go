// Package layout reads the TOML files that describe a cluster of emulated hosts.
package layout

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/kerf-hpc/kerf/internal/hostname"
	selectspec "github.com/kerf-hpc/kerf/select"
	"github.com/kerf-hpc/kerf/vnode"
)

const (
	maxBytes = 16 << 20
	maxHosts = 100_000
)

//go:embed named/*.toml
var named embed.FS

// Layout is a cluster's name, its first settings and its hosts.
type Layout struct {
	Name  string // "" if the file gives none
	Qmgr  string
	Hosts []vnode.Host
	// Source is the text that Parse was given.
	Source []byte
}

// Names lists the layouts that are built in.
func Names() []string {
	files, _ := named.ReadDir("named")
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".toml")
	}
	return names
}

// Load reads a file or, where there is none of that name, a built-in layout.
func Load(fileOrName string) (*Layout, error) {
	source, err := read(fileOrName)
	if err != nil {
		return nil, err
	}
	layout, err := Parse(source)
	if err != nil {
		return nil, fmt.Errorf("layout %s: %w", fileOrName, err)
	}
	return layout, nil
}

func read(fileOrName string) ([]byte, error) {
	source, err := readFile(fileOrName)
	if err == nil {
		return source, nil
	}
	if builtin, err := named.ReadFile("named/" + strings.ToLower(fileOrName) + ".toml"); err == nil {
		return builtin, nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no layout %q%s: give a file, or one of %s",
			fileOrName, selectspec.Suggest(fileOrName, Names()), strings.Join(Names(), ", "))
	}
	return nil, fmt.Errorf("cannot read the layout: %w", err)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	source, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(source) > maxBytes {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, maxBytes>>20)
	}
	return source, err
}

var serverName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// Parse reads the text of a layout.
func Parse(source []byte) (*Layout, error) {
	doc, err := decode(source)
	if err != nil {
		return nil, err
	}
	layout := &Layout{Name: strings.TrimSpace(doc.Name), Qmgr: doc.Qmgr, Source: source}
	if layout.Name != "" && !serverName.MatchString(layout.Name) {
		return nil, fmt.Errorf("name %+q cannot stand in a job id: use up to 63 letters, digits, dots, dashes and underscores", layout.Name)
	}
	seen := map[string]bool{}
	for i, group := range doc.Hosts {
		hosts, err := group.expand(maxHosts - len(layout.Hosts))
		if err != nil {
			return nil, fmt.Errorf("[[hosts]] number %d: %w", i+1, err)
		}
		for _, host := range hosts {
			if seen[hostname.Key(host.Name)] {
				return nil, fmt.Errorf("host %s is in two [[hosts]]: keep it in one", host.Name)
			}
			seen[hostname.Key(host.Name)] = true
		}
		layout.Hosts = append(layout.Hosts, hosts...)
	}
	return layout, nil
}

// HostNames returns the names of the hosts, in order.
func (l *Layout) HostNames() []string {
	names := make([]string, len(l.Hosts))
	for i, host := range l.Hosts {
		names[i] = host.Name
	}
	return names
}

func (g group) expand(room int) ([]vnode.Host, error) {
	if strings.TrimSpace(g.Names) == "" {
		return nil, errors.New(`it has no names: add a line such as names = "cn[1-4]"`)
	}
	names, err := vnode.ExpandNames(g.Names)
	if err != nil {
		return nil, err
	}
	if len(names) > room {
		return nil, fmt.Errorf("the layout has more hosts than the limit of %d", maxHosts)
	}
	shape := vnode.Shape{CPUs: g.NCPUs, Sockets: g.Sockets, GPUs: g.GPUs, GPUModel: strings.TrimSpace(g.GPUModel)}
	if shape.Mem, err = size("mem", g.Mem); err != nil {
		return nil, err
	}
	if shape.GPUMem, err = size("gpu_mem", g.GPUMem); err != nil {
		return nil, err
	}
	if shape.GPUs == 0 && (shape.GPUModel != "" || shape.GPUMem != 0) {
		return nil, errors.New("it describes GPUs but has none: add a line such as gpus = 4")
	}
	hosts := make([]vnode.Host, len(names))
	for i, name := range names {
		if hosts[i], err = vnode.Emulate(name, shape); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func size(key, text string) (int64, error) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, nil
	}
	size, err := selectspec.ParseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", key, err)
	}
	return size.Bytes, nil
}
