// Package cgroup is a thin layer over Linux's control groups, v2 and v1.
package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Controller is something that a group can do, by its name in v1.
type Controller string

// The controllers that Kerf uses.
const (
	Freezer Controller = "freezer"
	CPUTime Controller = "cpuacct"
	Memory  Controller = "memory"
	PIDs    Controller = "pids"
	CPUSet  Controller = "cpuset"
	Devices Controller = "devices"
)

// Group is a cgroup, in as many hierarchies as it takes. The zero Group holds and limits nothing.
type Group struct {
	V2   bool                  `cbor:"1,keyasint,omitempty"`
	Dirs map[Controller]string `cbor:"2,keyasint,omitempty"`
}

// Has reports whether the group has a controller.
func (g Group) Has(controller Controller) bool { return g.Dirs[controller] != "" }

// Only returns the group without the controllers that are not named.
func (g Group) Only(controllers ...Controller) Group {
	g.Dirs = maps.Clone(g.Dirs)
	maps.DeleteFunc(g.Dirs, func(c Controller, _ string) bool { return !slices.Contains(controllers, c) })
	return g
}

// Child returns a group beneath g, which need not exist.
func (g Group) Child(name string) Group {
	child := Group{V2: g.V2, Dirs: map[Controller]string{}}
	for controller, dir := range g.Dirs {
		child.Dirs[controller] = filepath.Join(dir, name)
	}
	return child
}

// Children returns the names of the groups beneath g.
func (g Group) Children() []string {
	var names []string
	for _, dir := range g.distinct() {
		names = append(names, subdirs(dir)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (g Group) distinct() []string { return slices.Compact(slices.Sorted(maps.Values(g.Dirs))) }

// Create makes the group, and its parent if that has been removed.
func (g Group) Create() error {
	for _, dir := range g.distinct() {
		err := os.Mkdir(dir, 0o755)
		if errors.Is(err, fs.ErrNotExist) {
			err = os.MkdirAll(dir, 0o755)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if g.V2 {
		return g.delegated()
	}
	return nil
}

// Add moves a process, with all its threads, into the group.
func (g Group) Add(pid int) error { return g.writeAll("cgroup.procs", strconv.Itoa(pid)) }

// Enter makes the calling thread's next child begin inside the group. On v1 the thread itself
// moves, which unlike moving a process takes no global lock, and must be discarded afterwards.
// On v2 the child is cloned into the folder that Enter opens; on v1 that is -1.
func (g Group) Enter() (folder int, err error) {
	if g.V2 && g.Has(Freezer) {
		return unix.Open(g.Dirs[Freezer], unix.O_PATH|unix.O_CLOEXEC, 0)
	}
	return -1, g.writeAll("tasks", "0")
}

func (g Group) writeAll(file, text string) error {
	for _, dir := range g.distinct() {
		if err := write(dir, file, text); err != nil {
			return err
		}
	}
	return nil
}

// Processes lists the processes in the group and beneath it, other than the caller.
func (g Group) Processes() []int {
	if !g.Has(Freezer) {
		return nil
	}
	var pids []int
	for _, dir := range deepestFirst(g.Dirs[Freezer]) {
		for word := range strings.FieldsSeq(read(dir, "cgroup.procs")) {
			if pid, _ := strconv.Atoi(word); pid > 0 && pid != os.Getpid() {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// Freeze stops or resumes every process, in a way that none can catch or undo.
func (g Group) Freeze(frozen bool) error {
	file, state := "freezer.state", map[bool]string{true: "FROZEN", false: "THAWED"}
	if g.V2 {
		file, state = "cgroup.freeze", map[bool]string{true: "1", false: "0"}
	}
	// A thread that has Entered may still be on its way out. Frozen, it could stop the whole caller.
	for i := 0; i < 100 && frozen && slices.Contains(strings.Fields(read(g.Dirs[Freezer], "cgroup.procs")), strconv.Itoa(os.Getpid())); i++ {
		time.Sleep(time.Millisecond)
	}
	return write(g.Dirs[Freezer], file, state[frozen])
}

// Kill sends SIGKILL to every process, and reports whether it found any.
// Callers repeat it until it finds none.
func (g Group) Kill() bool {
	if len(g.Processes()) == 0 {
		return false
	}
	if g.V2 && write(g.Dirs[Freezer], "cgroup.kill", "1") == nil {
		return true
	}
	// Frozen processes cannot fork, so the list is complete.
	_ = g.Freeze(true)
	for _, pid := range g.Processes() {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	_ = g.Freeze(false)
	return true
}

// Destroy kills what is in the group and removes it, with any groups that were made beneath it.
// A group that is already gone is a success.
func (g Group) Destroy(patience time.Duration) error {
	deadline := time.Now().Add(patience)
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := g.remove()
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return err
		}
		g.Kill()
		time.Sleep(pause)
	}
}

func (g Group) remove() error {
	for _, top := range g.distinct() {
		if err := unix.Rmdir(top); err == nil || errors.Is(err, unix.ENOENT) {
			continue
		}
		for _, dir := range deepestFirst(top) {
			if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) {
				return fmt.Errorf("removing cgroup %s: %w", dir, err)
			}
		}
	}
	return nil
}

func deepestFirst(dir string) []string {
	var dirs []string
	for _, name := range subdirs(dir) {
		dirs = append(dirs, deepestFirst(filepath.Join(dir, name))...)
	}
	return append(dirs, dir)
}

func subdirs(dir string) []string {
	var names []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// write and read bypass package os, which would register each of these files with the poller.
func write(dir, file, text string) error {
	path := dir + "/" + file
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(text))
		unix.Close(fd)
	}
	if err != nil {
		return fmt.Errorf("writing %q to %s: %w", text, path, err)
	}
	return nil
}

// read returns "" for a file that is not there.
func read(dir, file string) string {
	fd, err := unix.Open(dir+"/"+file, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var text []byte
	var block [1024]byte
	for {
		n, _ := unix.Read(fd, block[:])
		if n <= 0 {
			return strings.TrimSpace(string(text))
		}
		text = append(text, block[:n]...)
	}
}
