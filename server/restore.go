package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/journal"
)

func stagedBackup(dir string) string { return filepath.Join(dir, "restore") }

// Restore checks a backup and leaves a copy in a folder. The next Run there begins with it, as the cluster's only server.
func Restore(dir, backup string) error {
	if err := journal.CheckBackup(backup); err != nil {
		return err
	}
	file, err := os.Open(backup)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := daemon.Prepare(dir); err != nil {
		return err
	}
	return durable.Write(stagedBackup(dir), func(w io.Writer) error {
		_, err := io.Copy(w, file)
		return err
	})
}

// Restoring reports whether a folder has a backup that no server has taken yet.
func Restoring(dir string) bool {
	_, err := os.Stat(stagedBackup(dir))
	return err == nil
}

// takeBackup sets the present store aside for what Restore left. It may be cut off and repeated.
func takeBackup(dir string, log *slog.Logger) error {
	if !Restoring(dir) {
		return nil
	}
	state := daemon.StateDir(dir)
	if entries, _ := os.ReadDir(state); len(entries) > 0 {
		aside, err := os.MkdirTemp(dir, time.Now().Format("before-restore-20060102-"))
		if err != nil {
			return err
		}
		log.Warn("restoring a backup", "old_store", aside)
		for _, part := range []string{filepath.Join(dir, "accounting"), filepath.Join(dir, "accounting-ledger"), state} {
			if err := os.Rename(part, filepath.Join(aside, filepath.Base(part))); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	if err := os.MkdirAll(state, 0o700); err != nil {
		return err
	}
	return journal.Restore(state, stagedBackup(dir))
}

// Salvage lets the next Run in a folder keep what comes before the damage to its journal, as the cluster's only server.
func Salvage(dir string) error {
	if !journal.Exists(daemon.StateDir(dir)) {
		return fmt.Errorf("there is no journal in %s: give a server's folder with --dir", dir)
	}
	identity, err := uplink.Open(dir, "")
	if err == nil && identity.Joined() {
		err = identity.Update(func(p *uplink.Papers) { p.Founding = true })
	}
	if err != nil {
		return err
	}
	return journal.Salvage(daemon.StateDir(dir))
}
