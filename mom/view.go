package mom

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// arrangeView decides what the job sees of its host.
func (l *launch) arrangeView() error {
	if !l.m.strict() && !abilities().namespaces {
		return nil
	}
	settings, view := l.config.Confinement, &l.plan.View
	view.HideProcesses = !settings.ShowProcesses
	view.OwnIPC, view.IPCLimits = abilities().namespaces, abilities().ipcLimits
	view.Keep = []string{l.m.options.Dir, l.m.bin, l.tmpDir, l.plan.User.Home, l.job.Spec.WorkDir}
	if settings.PrivateTmp {
		err := l.makePrivateTmp()
		if err != nil {
			return err
		}
	}
	if !l.m.host.Emulated {
		return nil
	}
	// MPI between emulated hosts goes through System V segments. Their MOMs may have only the machine in common.
	if len(l.chunks) < len(l.job.Run.Placement) {
		view.SharedIPC = "/run/kerf-ipc." + l.cookie()
		l.Temporary = append(l.Temporary, view.SharedIPC)
	}
	return l.nameEmulatedHosts()
}

func (l *launch) makePrivateTmp() error {
	// The outer folder keeps other users out, and the owner from putting a link in place of the inner.
	outer, err := l.makeTemporary(".private")
	if err != nil {
		return err
	}
	inner := filepath.Join(outer, "tmp")
	l.plan.View.Tmp = inner
	return errors.Join(os.Mkdir(inner, 0o700), os.Chmod(inner, os.ModeSticky|0o777))
}

func (l *launch) nameEmulatedHosts() error {
	hosts, err := os.ReadFile("/etc/hosts")
	if err != nil {
		return nil // a name that cannot resolve is worse than the machine's own
	}
	for _, host := range l.job.Run.Placement.Hosts() {
		// Each has its own address on loopback. Open MPI takes a name for 127.0.0.1 to be the first host.
		sum := sha256.Sum256([]byte(host))
		hosts = fmt.Appendf(hosts, "\n127.%d.%d.%d %s", 1+sum[0]%254, sum[1], sum[2], host)
	}
	view := &l.plan.View
	view.Hostname, view.Hosts = l.m.host.Name, l.m.spool.Hosts(l.ID)
	return writeReadable(view.Hosts, string(hosts)+"\n")
}
