package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	mountPoint = "/sys/fs/cgroup"
	// A v2 group that hands controllers down cannot hold processes, so the daemon and
	// the shepherds sit in a leaf of this name.
	leaf = "daemon"
)

var (
	all       = []Controller{Freezer, CPUTime, Memory, PIDs, CPUSet, Devices}
	optional  = []Controller{Memory, PIDs, CPUSet} // on v2, where every group has the others
	reshaping sync.Mutex
)

// Own returns the group beneath which the caller makes others.
func Own() Group { return Of(os.Getpid()) }

// Of returns the group beneath which a process makes others: its own, or under systemd that of the jobs' unit.
func Of(pid int) Group {
	var mounted unix.Statfs_t
	if unix.Statfs(mountPoint, &mounted) != nil {
		return Group{}
	}
	own := Group{V2: mounted.Type == unix.CGROUP2_SUPER_MAGIC, Dirs: map[Controller]string{}}
	mounts := read("/proc/self", "mountinfo")
	for line := range strings.SplitSeq(read("/proc/"+strconv.Itoa(pid), "cgroup"), "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) < 3 {
			continue
		}
		if own.V2 && fields[1] == "" {
			own.findUnified(homeOfJobs(strings.TrimSuffix(locate(mounts, mountPoint, fields[2]), "/"+leaf)))
		}
		for name := range strings.SplitSeq(fields[1], ",") {
			mount, err := filepath.EvalSymlinks(filepath.Join(mountPoint, name))
			if err == nil && !own.V2 && slices.Contains(all, Controller(name)) {
				own.Dirs[Controller(name)] = homeOfJobs(locate(mounts, mount, fields[2]))
			}
		}
	}
	return own
}

func (g Group) findUnified(dir string) {
	offered := strings.Fields(read(dir, "cgroup.controllers"))
	for _, controller := range all {
		if !slices.Contains(optional, controller) || slices.Contains(offered, string(controller)) {
			g.Dirs[controller] = dir
		}
	}
}

// locate returns a group's folder. A container's mount shows only part of the hierarchy.
func locate(mounts, mount, group string) string {
	root := "/"
	for line := range strings.Lines(mounts) {
		if fields := strings.Fields(line); len(fields) > 4 && fields[4] == mount {
			root = fields[3]
		}
	}
	return filepath.Join(mount, strings.TrimPrefix(group, root))
}

// Writable returns g with the controllers in which the caller may make groups.
// Without the freezer, which also lists the processes, that is none.
func (g Group) Writable() Group {
	g = g.Only(slices.DeleteFunc(slices.Clone(all), func(c Controller) bool {
		return unix.Access(g.Dirs[c], unix.W_OK) != nil || c == Devices && os.Geteuid() != 0
	})...)
	if !g.Has(Freezer) {
		return Group{}
	}
	return g
}

// delegated makes the parent of a v2 group hand down the controllers that the group needs.
func (g Group) delegated() error {
	reshaping.Lock()
	defer reshaping.Unlock()
	parent := filepath.Dir(g.Dirs[Freezer])
	enabled := strings.Fields(read(parent, "cgroup.subtree_control"))
	var missing []string
	for _, controller := range optional {
		if g.Has(controller) && !slices.Contains(enabled, string(controller)) {
			missing = append(missing, "+"+string(controller))
		}
	}
	if missing == nil {
		return nil
	}
	enable := func() error { return write(parent, "cgroup.subtree_control", strings.Join(missing, " ")) }
	if isRoot := read(parent, "cgroup.type") == ""; !isRoot {
		if err := os.Mkdir(filepath.Join(parent, leaf), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		vacate(parent, filepath.Join(parent, leaf), enable)
	}
	if err := enable(); err != nil {
		return fmt.Errorf("%w; start the daemon in a unit with Delegate=yes", err)
	}
	return nil
}

// Restore undoes what making groups beneath g has done to it, if no such group is left.
func (g Group) Restore() {
	reshaping.Lock()
	defer reshaping.Unlock()
	dir := g.Dirs[Freezer]
	if !g.V2 || !slices.Equal(subdirs(dir), []string{leaf}) {
		return
	}
	for controller := range strings.FieldsSeq(read(dir, "cgroup.subtree_control")) {
		_ = write(dir, "cgroup.subtree_control", "-"+controller)
	}
	vacate(filepath.Join(dir, leaf), dir, func() error { return unix.Rmdir(filepath.Join(dir, leaf)) })
}

// vacate moves processes out of a group until a step that needs it empty finds it so.
// They fork meanwhile, and one that is exiting cannot be moved but still counts.
func vacate(from, to string, step func() error) {
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		for pid := range strings.FieldsSeq(read(from, "cgroup.procs")) {
			_ = write(to, "cgroup.procs", pid)
		}
		if !errors.Is(step(), unix.EBUSY) {
			return
		}
	}
}
