package shepherd

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Namespaces returns the clone flags that a shepherd needs for this view.
func (v View) Namespaces() uintptr {
	switch {
	case v.Hostname != "":
		return unix.CLONE_NEWNS | unix.CLONE_NEWUTS
	case v.HideProcesses || v.Tmp != "":
		return unix.CLONE_NEWNS
	}
	return 0
}

func (v View) arrange() error {
	if v.Namespaces() == 0 {
		return nil
	}
	// Nothing mounted here reaches the host, but what the host mounts later, such as a home folder, still arrives.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	if v.HideProcesses {
		err := mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "hidepid=ptraceable")
		if errors.Is(err, unix.EINVAL) {
			return fmt.Errorf("%w; hiding processes needs Linux 5.8, so let jobs see them instead", err)
		} else if err != nil {
			return err
		}
	}
	if v.Hostname != "" {
		if err := errors.Join(unix.Sethostname([]byte(v.Hostname)), mount(v.Hosts, "/etc/hosts", "", unix.MS_BIND, "")); err != nil {
			return err
		}
	}
	if v.Tmp != "" {
		return v.coverTmp()
	}
	return nil
}

func (v View) coverTmp() error {
	kept := map[string]int{}
	for _, path := range v.Keep {
		if strings.HasPrefix(path, "/tmp/") || strings.HasPrefix(path, "/dev/shm/") {
			fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
			if err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			defer unix.Close(fd)
			kept[path] = fd
		}
	}
	err := errors.Join(
		mount(v.Tmp, "/tmp", "", unix.MS_BIND, ""),
		mount("tmpfs", "/dev/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777,size=100%"))
	defer unix.Umask(unix.Umask(0o022))
	for path, fd := range kept {
		if err == nil {
			err = errors.Join(os.MkdirAll(path, 0o755), mount("/proc/self/fd/"+strconv.Itoa(fd), path, "", unix.MS_BIND, ""))
		}
	}
	return err
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}
