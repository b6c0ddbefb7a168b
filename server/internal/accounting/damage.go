package accounting

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const fix = `run "kerf repair BACKUP" on that server to take what is missing from a backup, or "kerf repair" to do without`

// Damage is what a reading had to leave out.
type Damage struct {
	Lines  int64
	Faults []*durable.Fault
	unread error // why the first file was not read to its end
}

// Texts returns a sentence for each of the first few faults.
func (d Damage) Texts() (texts []string) {
	const most = 10
	for _, fault := range d.Faults[:min(most, len(d.Faults))] {
		texts = append(texts, fault.Error())
	}
	if len(d.Faults) > most {
		texts = append(texts, fmt.Sprintf(`%d more files are not whole; "kerf doctor" on that server names them`, len(d.Faults)-most))
	}
	return texts
}

func (d *Damage) add(path, what string) {
	d.Faults = append(d.Faults, &durable.Fault{Path: path, What: what, Fix: fix})
}

// errLine is how a reader says that a line is damaged.
var errLine = errors.New("the line is damaged")

// read passes on what can be read of a file, and notes the rest. It returns only the errors of each.
// In a file that Kerf wrote, a line without its end has been cut short.
func (d *Damage) read(path string, own bool, each func(line []byte) error) (refusal error) {
	var damaged int64
	err := eachLine(path, func(line []byte, ended bool) error {
		err := errLine
		if (ended || !own) && bytes.IndexByte(line, 0) < 0 {
			err = each(line)
		}
		if errors.Is(err, errLine) {
			damaged++
			return nil
		}
		refusal = err
		return err
	})
	d.Lines += damaged
	_, ofSystem := errors.AsType[*fs.PathError](err)
	switch {
	case refusal != nil:
		return refusal
	case ofSystem:
		d.Faults = append(d.Faults, durable.Unreadable(path, err))
		d.unread = cmp.Or(d.unread, err)
	case err != nil:
		d.add(path, "cannot be read to its end: "+err.Error())
		d.unread = cmp.Or(d.unread, fmt.Errorf("%s: %w", path, err))
	case damaged > 0:
		d.add(path, fmt.Sprintf("has lines that are damaged or cut short (%d)", damaged))
	}
	return nil
}

// lossMark ends the name of an empty file in the ledger's folder, which says that the log of its day has lost records.
// The log cannot show that by itself once it has grown again.
const lossMark = ".cut"

func lossPath(dir, day string) string { return filepath.Join(ledgerDir(dir), day+lossMark) }

const wasCut = "was cut short or removed, and may lack records"

// addLosses notes the days from a moment on that have lost records, beyond what reading them has shown.
func (d *Damage) addLosses(dir string, files []dayFile, from int64) {
	named := map[string]bool{}
	for _, fault := range d.Faults {
		named[fault.Path] = true
	}
	marks, _ := dayFilesEnding(ledgerDir(dir), lossMark) // a folder that cannot be read stops the server
	for _, mark := range marks[firstFrom(marks, from):] {
		if path := filepath.Join(dir, mark.day()); !named[path] {
			named[path] = true
			d.add(path, wasCut)
		}
	}
	d.addEmpty(files[:max(0, len(files)-1)], named) // the last may just have been begun
}

func (d *Damage) addEmpty(files []dayFile, named map[string]bool) {
	for _, file := range files {
		if info, err := os.Stat(file.path); err == nil && info.Size() == 0 && !named[file.path] {
			d.add(file.path, "is empty")
		}
	}
}

// Check returns what is wrong with the logs in dir and their ledger. It changes nothing, and a server may be running.
func Check(dir string) []*durable.Fault {
	if durable.Missing(dir) && durable.Missing(ledgerDir(dir)) {
		return nil
	}
	var bookmarks Damage
	at, err := loadBookmark(dir)
	fault, _ := errors.AsType[*durable.Fault](err)
	switch {
	case fault != nil:
		bookmarks.Faults = append(bookmarks.Faults, fault)
	case err != nil:
		bookmarks.Faults = append(bookmarks.Faults, &durable.Fault{Path: bookmarkPath(dir), What: "cannot be used", Fix: err.Error()})
	case at.isCut(dir) && durable.Missing(lossPath(dir, at.Day)):
		bookmarks.add(filepath.Join(dir, at.Day), wasCut)
	}
	logs, _ := ReadOwn(dir, 0, func(*Entry) error { return nil })
	ledger := ReadGPUs(dir, 0, 0, func(Interval) {})
	var faults []*durable.Fault
	named := map[string]bool{}
	for _, damage := range []Damage{bookmarks, logs, ledger} {
		for _, fault := range damage.Faults {
			if !named[fault.Path] {
				named[fault.Path], faults = true, append(faults, fault)
			}
		}
	}
	return faults
}

// Highest returns the highest number of a job or a reservation that can be read in the last month of the logs in dir.
func Highest(dir string) (highest uint64) {
	files, _ := dayFiles(dir)
	if len(files) == 0 {
		return 0
	}
	_, _ = ReadOwn(dir, files[len(files)-1].midnight-30*secondsPerDay, func(entry *Entry) error {
		var number uint64
		for _, digit := range bytes.TrimLeft(entry.Job, "RM") {
			if digit < '0' || digit > '9' {
				break
			}
			number = number*10 + uint64(digit-'0')
		}
		highest = max(highest, number)
		return nil
	})
	return highest
}
