package shepherd

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const shmFolder = "/dev/shm"

// covered returns the folders of the host that the job has its own in place of.
func (v View) covered() []string {
	switch {
	case v.Tmp != "":
		return []string{"/tmp", shmFolder}
	case v.OwnIPC && !slices.Contains(v.Keep, shmFolder): // a job that works there would lose its results
		return []string{shmFolder}
	}
	return nil
}

func beneathAny(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path, folder+"/") })
}

// keptFolders are open folders of the host, by the paths at which they are to show through what covers them.
type keptFolders map[string]*os.File

// openKept runs as the user, who must not be given a way into a folder that they could not reach.
func (v View) openKept() keptFolders {
	kept, covered := keptFolders{}, v.covered()
	if covered == nil {
		return nil
	}
	for _, given := range v.Keep {
		folder, err := openFolder(given)
		if err != nil {
			continue // such as a work folder that only the login host has
		}
		resolved, _ := os.Readlink(procPath(folder))
		hidden := slices.DeleteFunc([]string{filepath.Clean(given), resolved}, func(path string) bool { return !beneathAny(covered, path) })
		for _, path := range hidden {
			kept[path] = folder
		}
		if len(hidden) == 0 {
			folder.Close()
		}
	}
	return kept
}

// openFolder needs no right to read the folder.
func openFolder(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

func procPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// cover gives the job its own /dev/shm, and /tmp if the site wants that.
func (v View) cover() error {
	if v.Tmp != "" { // first, as it may lie in /dev/shm
		err := mount(v.Tmp, "/tmp", "", unix.MS_BIND, "")
		if err != nil {
			return err
		}
	}
	if v.covered() == nil {
		return nil
	}
	// What bounds it is the job's memory, to which its pages are charged.
	return mountIfThere("tmpfs", shmFolder, unix.MS_NOSUID|unix.MS_NODEV, "mode=1777,size=100%")
}

// uncover puts the folders back. Those above them are new and the user's, who may keep files there too.
func (kept keptFolders) uncover(user User) error {
	defer closeAll(slices.Collect(maps.Values(kept)))
	// One that lies in another comes with it. So no mount point is looked for among the user's own files and links.
	var outermost []string
	for _, path := range slices.Sorted(maps.Keys(kept)) {
		if !beneathAny(outermost, path) {
			outermost = append(outermost, path)
		}
	}
	defer unix.Umask(unix.Umask(0o022))
	for _, path := range outermost {
		err := user.do(func() error { return os.MkdirAll(path, 0o755) })
		if err == nil {
			err = mount(procPath(kept[path]), path, "", unix.MS_BIND|unix.MS_REC, "")
		}
		if err != nil {
			return fmt.Errorf("keeping %s in view: %w", path, err)
		}
	}
	return nil
}
