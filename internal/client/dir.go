package client

import (
	"os"
	"path/filepath"
)

// SystemDir is the folder of the cluster that serves every user of a host.
const SystemDir = "/var/lib/kerf"

// Dir returns the folder of the cluster that commands use: KERF_DIR,
// else the user's own cluster if it is up, else the system's.
func Dir() string {
	dir := DefaultDir()
	if os.Getenv("KERF_DIR") != "" || exists(Socket(dir)) {
		return dir
	}
	if exists(dir) && !exists(Socket(SystemDir)) {
		return dir // stopped, and the one that an error should name
	}
	return SystemDir
}

// DefaultDir returns where "kerf up" puts a new cluster: KERF_DIR, else the user's own folder.
func DefaultDir() string {
	if dir := os.Getenv("KERF_DIR"); dir != "" {
		return dir
	}
	// Root's cluster serves everyone, who could not reach a socket in root's home.
	if os.Geteuid() == 0 {
		return SystemDir
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "kerf")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "state", "kerf")
	}
	return SystemDir
}

// Socket returns the path at which the daemon of a folder serves commands.
func Socket(dir string) string { return filepath.Join(dir, "kerf.sock") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
