package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const scarceSpace = 1 << 30

func (h *host) checkDaemon(_ context.Context, r *report) {
	program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", h.pid))
	switch {
	case h.pid == 0 && h.settings.Kind == "" && !h.foreign:
		r.warn("none has run in "+h.Dir, `start one with "kerf up", "kerf server" or "kerf mom", or name another folder with --dir`)
	case h.pid == 0:
		r.fail("the daemon of "+h.Dir+" is not running", h.howToStart())
	case strings.HasSuffix(program, " (deleted)"):
		r.warn(fmt.Sprintf("process %d runs a program that has since been replaced", h.pid), "restart it; its jobs run on")
	default:
		r.ok("process %d serves %s", h.pid, h.Dir)
	}
}

func (h *host) checkFolder(_ context.Context, r *report) {
	nearest := h.Dir
	for unix.Access(nearest, unix.F_OK) != nil && nearest != "/" {
		nearest = filepath.Dir(nearest)
	}
	if err := unix.Access(nearest, unix.W_OK|unix.X_OK); err != nil && !h.foreign {
		r.fail(fmt.Sprintf("cannot write in %s: %v", nearest, err), "choose another folder with --dir")
	}
	for dir := nearest; h.owner == 0 && dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
			r.fail("users cannot pass through "+dir+" to the daemon's socket", `run "chmod o+x `+dir+`", or choose another folder with --dir`)
		}
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(nearest, &disk); err != nil {
		r.fail(fmt.Sprintf("%s: %v", nearest, err), "choose another folder with --dir")
		return
	}
	free := int64(disk.Bavail) * disk.Bsize
	if free < scarceSpace {
		r.warn(fmt.Sprintf("%s has only %d MiB free", nearest, free>>20), "free some space: jobs are refused when it runs out")
	}
	if disk.Type == unix.NFS_SUPER_MAGIC {
		r.warn(nearest+" is on NFS, where other hosts cannot use its socket", "choose a folder on a local disk with --dir")
	}
	r.otherwise("%.1f GiB free", float64(free)/(1<<30))
}

func (h *host) checkPrograms(_ context.Context, r *report) {
	for _, name := range []string{"kerf-shepherd", "kerf-client", "qsub"} {
		if _, err := exec.LookPath(filepath.Join(h.Programs, name)); err != nil {
			r.fail(name+" cannot be run from "+h.Programs, `install Kerf again, or copy all of bin/ with "cp -a"`)
		}
	}
	found, err := exec.LookPath("qsub")
	if err == nil {
		found, err = filepath.EvalSymlinks(found)
	}
	if err == nil && filepath.Base(found) != "kerf-client" {
		r.warn("the qsub on PATH is "+found+", which is not Kerf's", `run eval "$(kerf env)", or remove the other batch system`)
	}
	if _, err := exec.LookPath("python3"); err != nil {
		r.warn("there is no python3 on PATH", "install Python 3.6 or later if you use PBS's Python hooks")
	}
	r.otherwise("in %s", h.Programs)
}

func readText(root fs.FS, path string) string {
	text, _ := fs.ReadFile(root, path)
	return strings.TrimSpace(string(text))
}
