package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/layout"
	"github.com/kerf-hpc/kerf/internal/uplink"
)

// host is what the checks know about this machine's daemon. A caller who does not own the folder learns less.
type host struct {
	Options
	settings    daemon.Settings
	settingsErr error
	papers      uplink.Papers
	foreign     bool // the folder is another user's
	owner       int
	pid         int // 0 if no daemon runs
	cluster     func() answer
}

func newHost(options Options) *host {
	h := &host{Options: options, owner: os.Geteuid()}
	if info, err := os.Stat(h.Dir); err == nil {
		h.owner = int(info.Sys().(*syscall.Stat_t).Uid)
	}
	h.foreign = h.owner != os.Geteuid()
	// A file that cannot be read leaves these zero, and the daemon says why when it is started.
	h.settings, h.settingsErr = daemon.Load(h.Dir)
	if identity, err := uplink.Open(h.Dir, h.settings.Host); err == nil {
		h.papers = identity.Papers()
	}
	var err error
	if h.pid, err = daemon.Running(h.Dir); errors.Is(err, fs.ErrPermission) {
		text, _ := os.ReadFile(filepath.Join(h.Dir, "kerf.pid"))
		if pid, _ := strconv.Atoi(strings.TrimSpace(string(text))); pid > 0 && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			h.pid = pid
		}
	}
	h.cluster = sync.OnceValue(h.ask)
	return h
}

// noJobsBecause says why this machine's cgroups and GPUs do not matter, or returns "".
func (h *host) noJobsBecause() string {
	switch {
	case h.settings.Kind == daemon.Server:
		return "a server runs no jobs"
	case h.papers.Role == "login" || h.Token != nil && h.Token.Role != "mom":
		return "this host runs no jobs"
	case h.emulated():
		return "the hosts are emulated"
	case h.foreign:
		return "only the daemon's user can tell whether this host runs jobs"
	}
	return ""
}

func (h *host) emulated() bool {
	noted, err := layout.Parse([]byte(h.settings.Layout))
	return err == nil && len(noted.Hosts) > 0
}

// underSystemd reports whether the folder is the one that the packages' units use.
func (h *host) underSystemd() bool {
	_, err := fs.Stat(h.Root, "run/systemd/system")
	return err == nil && h.Dir == client.SystemDir
}

// howToStart returns the command that starts the folder's daemon, and where its log is.
func (h *host) howToStart() string {
	switch kind := h.settings.Kind; {
	case kind == "":
		return "ask its admin to run kerf doctor"
	case h.underSystemd():
		return fmt.Sprintf(`run "systemctl start kerf-%s"; if that fails, see "journalctl -u kerf-%[1]s"`, kind)
	default:
		return fmt.Sprintf(`run "kerf %s --detach --dir %s"; %s may say why it stopped`, kind, h.Dir, daemon.LogPath(h.Dir))
	}
}
