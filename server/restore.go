package server

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/core"
	"github.com/kerf-hpc/kerf/server/internal/history"
	"github.com/kerf-hpc/kerf/server/internal/journal"
)

const asidePrefix = "before-restore-"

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
	if err := journal.CheckRoom(daemon.StateDir(dir), backup); err != nil {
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

// takeBackup sets the present store aside for what Restore left, or else checks that there is a store to go on from.
// It may be cut off and repeated.
func takeBackup(dir string, log *slog.Logger) error {
	if !Restoring(dir) {
		return checkBeforeStart(dir, log)
	}
	if err := journal.CheckBackup(stagedBackup(dir)); err != nil {
		return fmt.Errorf(`%w; run "kerf restore FILE" again, or remove that copy to go on without it`, err)
	}
	if err := noteRestore(dir); err != nil {
		return err
	}
	state, aside := daemon.StateDir(dir), ""
	for _, part := range []string{core.AccountingPath(dir), core.AccountingPath(dir) + "-ledger", state} {
		entries, err := os.ReadDir(part)
		if durable.Missing(part) || err == nil && len(entries) == 0 {
			continue
		}
		if aside == "" {
			aside, err = os.MkdirTemp(dir, asidePrefix+time.Now().Format("20060102-"))
			if err != nil {
				return err
			}
			log.Warn("restoring a backup", "old_store", aside)
		}
		if err := durable.Rename(part, filepath.Join(aside, filepath.Base(part))); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(state, 0o700); err != nil {
		return err
	}
	return journal.Restore(state, stagedBackup(dir))
}

// Salvage lets the next Run in a folder keep what comes before the damage to its journal, as the cluster's only server.
func Salvage(dir string) error {
	if !HasStore(dir) {
		return fmt.Errorf("there is no journal in %s: give a server's folder with --dir", dir)
	}
	if err := os.MkdirAll(daemon.StateDir(dir), 0o700); err != nil {
		return err
	}
	if _, err := dropDamagedIdentity(dir); err != nil {
		return err
	}
	identity, err := uplink.Open(dir, "")
	if err == nil && identity.Joined() {
		err = identity.Update(func(p *uplink.Papers) { p.Founding = true })
	}
	if err != nil {
		return err
	}
	if err := noteRestore(dir); err != nil {
		return err
	}
	return journal.Salvage(daemon.StateDir(dir))
}

const restoredFormat = 1

// restored is what a folder remembers of its last restore or salvage. It lies outside what a restore sets aside.
type restored struct {
	At         int64  `json:"at"`
	HighestJob uint64 `json:"highest_job"` // that the folder had seen by then
}

func restoredPath(dir string) string { return filepath.Join(dir, "restored.json") }

// lastRestore returns the zero value for a folder that has had none. takeBackup has made sure that the file can be read.
func lastRestore(dir string) restored {
	last, _ := durable.Load[restored](restoredPath(dir), restoredFormat)
	return last
}

// noteRestore must come before anything of the old store is moved, so that a crash forgets no job's number.
func noteRestore(dir string) error {
	last, err := durable.Load[restored](restoredPath(dir), restoredFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, durable.ErrDamaged) {
		return err
	}
	return durable.Save(restoredPath(dir), restoredFormat, restored{At: max(time.Now().Unix(), last.At+1), HighestJob: highestJob(dir)})
}

// highestJob returns the highest number of a job or a reservation of which a folder has any trace.
func highestJob(dir string) uint64 {
	last, err := durable.Load[restored](restoredPath(dir), restoredFormat)
	highest := max(last.HighestJob, highestInStore(dir))
	if err == nil {
		return highest
	}
	for _, store := range formerStores(dir) {
		highest = max(highest, highestInStore(store))
	}
	return highest
}

// formerStores returns the folders that restores have set aside.
func formerStores(dir string) (stores []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), asidePrefix) {
			stores = append(stores, filepath.Join(dir, entry.Name()))
		}
	}
	return stores
}

func formerLogs(dir string) (logs []string) {
	for _, store := range formerStores(dir) {
		logs = append(logs, core.AccountingPath(store))
	}
	return logs
}

// highestInStore asks each part of a store, since any of them may be damaged.
func highestInStore(dir string) uint64 {
	var numbers core.Numbers
	journal.Scavenge(daemon.StateDir(dir), &numbers)
	finished, _ := history.Highest(core.HistoryPath(dir)) // what it could read is all that there is to know
	return max(numbers.Highest, finished, accounting.Highest(core.AccountingPath(dir)))
}
