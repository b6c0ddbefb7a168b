package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math"
	"path/filepath"
	"slices"

	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/durable"
	"github.com/kerf-hpc/kerf/internal/gateway"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/server/internal/accounting"
	"github.com/kerf-hpc/kerf/server/internal/core"
	"github.com/kerf-hpc/kerf/server/internal/history"
	"github.com/kerf-hpc/kerf/server/internal/journal"
)

// HasStore reports whether anything is left of a server's store in a folder.
func HasStore(dir string) bool {
	return journal.Exists(daemon.StateDir(dir)) || !durable.Missing(core.HistoryPath(dir)) || accounting.Exists(core.AccountingPath(dir))
}

// checkBeforeStart refuses a folder in which a start would found a new cluster over an old one, or could not succeed.
func checkBeforeStart(dir string, log *slog.Logger) error {
	if err := serious(append(besideFaults(dir), journalGone(dir), identityFault(dir))); err != nil {
		return err
	}
	if lost := daemon.LostSettings(dir); lost != nil && HasStore(dir) {
		log.Error("the daemon has only the options that it was given now", "cause", lost)
	}
	_, err := durable.Load[restored](restoredPath(dir), restoredFormat)
	if !errors.Is(err, durable.ErrDamaged) {
		return nil
	}
	log.Error("writing a damaged file again", "cause", err)
	highest := highestJob(dir)
	if _, err := durable.SetAside(restoredPath(dir)); err != nil {
		return err
	}
	return durable.Save(restoredPath(dir), restoredFormat, restored{HighestJob: highest})
}

func harmless(err error) bool {
	fault, ok := errors.AsType[*durable.Fault](err)
	return ok && fault.Harmless
}

func journalGone(dir string) error {
	if !HasStore(dir) || journal.Exists(daemon.StateDir(dir)) {
		return nil
	}
	return &durable.Fault{
		Path: daemon.StateDir(dir), What: "has lost its journal",
		Fix: `put it back, or bring back a backup with "kerf restore FILE", or begin with no jobs and no settings with "kerf restore --salvage"; ` +
			"if this is one of three servers, join a new one with an empty folder instead",
	}
}

// besideFaults checks the files that a restore leaves alone. The server can write each of them again.
func besideFaults(dir string) (faults []error) {
	for _, file := range []struct {
		path   string
		format int
	}{{restoredPath(dir), restoredFormat}, {lineagePath(dir), lineageFormat}, {revokedListPath(dir), revokedListFormat}} {
		_, err := durable.Load[json.RawMessage](file.path, file.format)
		switch {
		case errors.Is(err, durable.ErrDamaged):
			faults = append(faults, &durable.Fault{Path: file.path, What: "is damaged", Fix: "none is needed, since the next start writes it again", Harmless: true})
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			faults = append(faults, err)
		}
	}
	return faults
}

// identityFault tells of a key that is lost. A lone server can give itself another, since its journal has the CA.
func identityFault(dir string) error {
	path := identityPath(dir)
	_, err := durable.Load[uplink.Papers](path, math.MaxInt)
	replica := journal.IsReplica(daemon.StateDir(dir))
	fault := &durable.Fault{Path: path, What: "is damaged", Fix: "replace this server: join a new one with an empty folder"}
	switch {
	case errors.Is(err, fs.ErrNotExist) && replica:
		fault.What = "is gone"
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case !errors.Is(err, durable.ErrDamaged):
		return err
	case !replica && HasStore(dir):
		fault.Fix = `run "kerf repair", after which the server makes itself a new key`
	}
	return fault
}

func identityPath(dir string) string { return filepath.Join(daemon.StateDir(dir), "identity.json") }

// dropDamagedIdentity sets a damaged key aside, and returns its new name, or "".
func dropDamagedIdentity(dir string) (string, error) {
	if _, err := uplink.Open(dir, ""); !errors.Is(err, durable.ErrDamaged) {
		return "", nil
	}
	return durable.SetAside(identityPath(dir))
}

// CheckStore reads every file of a server's store, and changes none. It returns what the store holds, in words,
// and all that is wrong. Most of those errors are a *durable.Fault.
func CheckStore(dir string, running bool) (holds string, faults []error) {
	if !HasStore(dir) {
		return "", nil
	}
	if err := journalGone(dir); err != nil {
		return "", []error{err}
	}
	var survey core.Survey
	faults = checkJournal(dir, running, &survey)
	switch {
	case running && !allHarmless(faults):
		faults = append(faults, errStillServing(dir))
	case running:
		faults = append(faults, checkLiveHistory(dir))
	case !journal.Arriving(daemon.StateDir(dir)):
		faults = append(faults, history.Check(core.HistoryPath(dir), survey.AtSnapshot.Serial))
	}
	faults = append(faults, smallFaults(dir)...)
	if survey.State != nil {
		held := stockOf(survey.State)
		holds = fmt.Sprintf("%s has %s, and has given out numbers up to %d", dir, count(held.unfinished(), "unfinished job"), held.lastSeq)
	}
	return holds, slices.DeleteFunc(faults, func(err error) bool { return err == nil })
}

// smallFaults checks all but the journal and the history. Some of its errors may be nil.
func smallFaults(dir string) []error {
	return slices.Concat([]error{identityFault(dir)}, besideFaults(dir), checkAccounting(dir))
}

func errStillServing(dir string) error {
	return &durable.Fault{
		Path: dir, What: "has a server that still runs, and holds in memory what its files may lack",
		Fix: `before it stops, run "kerf backup FILE" until that succeeds, which takes a new snapshot`,
	}
}

func allHarmless(faults []error) bool {
	return !slices.ContainsFunc(faults, func(err error) bool { return err != nil && !harmless(err) })
}

// checkJournal looks again if a running server may have trimmed the journal while it was read.
func checkJournal(dir string, running bool, survey *core.Survey) []error {
	faults := journal.Check(daemon.StateDir(dir), survey)
	for tries := 0; running && len(faults) > 0 && tries < 2; tries++ {
		faults = journal.Check(daemon.StateDir(dir), survey)
	}
	return faults
}

// checkAccounting returns what is wrong with the accounting logs of a server, which may be running.
func checkAccounting(dir string) (faults []error) {
	for _, fault := range accounting.Check(core.AccountingPath(dir)) {
		faults = append(faults, fault)
	}
	return faults
}

// checkLiveHistory asks the server, since only it can hold the file still. It checks the history as it begins a backup.
func checkLiveHistory(dir string) error {
	var damage error
	err := readBackup(dir, func(backup io.Reader) (err error) {
		damage, err = damageIn(dir, backup)
		return err
	})
	if err != nil {
		return fmt.Errorf("the server cannot check its history, or write a backup: %w", err)
	}
	return damage
}

// readBackup passes on a backup as the running server writes it. What read leaves of it is dropped.
func readBackup(dir string, read func(io.Reader) error) error {
	backup, fill := io.Pipe()
	defer backup.Close()
	go func() { fill.CloseWithError(gateway.FetchBackup(dir, fill)) }()
	return read(backup)
}

// damageIn reads the start of a backup, and returns what is wrong with the history that it was made from.
func damageIn(dir string, backup io.Reader) (damage, err error) {
	export, err := journal.ExportIn(backup)
	if err != nil {
		return nil, err
	}
	what, err := core.DamageIn(export)
	if what == "" {
		return nil, err
	}
	return &durable.Fault{Path: core.HistoryPath(dir), What: what, Fix: history.Fix}, nil
}

// Backup copies a backup from the running server of a folder. It returns the damage for which that is not whole.
func Backup(dir string, w io.Writer) (lacks []error, err error) {
	err = readBackup(dir, func(backup io.Reader) error {
		damage, err := damageIn(dir, io.TeeReader(backup, w))
		if err != nil {
			return err
		}
		if damage != nil {
			lacks = append(lacks, damage)
		}
		_, err = io.Copy(w, backup)
		return err
	})
	return slices.DeleteFunc(append(lacks, checkAccounting(dir)...), harmless), err
}
