package accounting

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// replay opens the logs, and writes the ends of the jobs from first to last, each with its number as its serial.
func replay(t *testing.T, dir string, first, last uint64) {
	t.Helper()
	log, err := Open(dir)
	check(t, err)
	for serial := first; serial <= last; serial++ {
		log.Write(Record{Serial: serial, Time: noon + int64(serial/4*secondsPerDay), Kind: Ended, Job: finished(serial)})
	}
	check(t, log.Close())
}

func mustHold(t *testing.T, dir, want string, faulty ...string) {
	t.Helper()
	var got, named []string
	damage, err := ReadOwnRuns(dir, 0, func(run *Run) error {
		got = append(got, strings.TrimSuffix(run.ID, ".head"))
		return nil
	})
	for _, fault := range damage.Faults {
		named = append(named, filepath.Base(fault.Path))
	}
	if err != nil || strings.Join(got, " ") != want || !slices.Equal(named, faulty) {
		t.Fatalf("the logs hold %v, with faults in %v (%v); want %s, with faults in %v", got, named, err, want, faulty)
	}
}

func rewrite(path string, change func([]byte) []byte) error {
	text, err := os.ReadFile(path)
	return errors.Join(err, os.WriteFile(path, change(text), 0o600))
}

func halve(text []byte) []byte { return text[:len(text)/2] }

func compress(text []byte) []byte {
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_, _ = zipper.Write(text) // a buffer takes everything
	zipper.Close()
	return packed.Bytes()
}

func TestNoRecordIsLostOrDoubledWithTheBookmark(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"removed":   os.Remove,
		"cut short": func(path string) error { return rewrite(path, halve) },
		"a digit": func(path string) error {
			return rewrite(path, func(text []byte) []byte { return bytes.Replace(text, []byte(`"serial":6`), []byte(`"serial":8`), 1) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "accounting")
			replay(t, dir, 1, 6)
			check(t, damage(bookmarkPath(dir)))
			replay(t, dir, 2, 6)
			replay(t, dir, 2, 9)
			replay(t, dir, 2, 9)
			mustHold(t, dir, "1 2 3 4 5 6 7 8 9")
		})
	}
}

func TestADayThatIsCutShortIsToldAndRepaired(t *testing.T) {
	dir, backup := filepath.Join(t.TempDir(), "accounting"), filepath.Join(t.TempDir(), "accounting")
	replay(t, backup, 1, 5)
	replay(t, dir, 1, 6)
	check(t, os.Truncate(filepath.Join(dir, "20260303"), 700))
	replay(t, dir, 6, 7) // the journal no longer has the fifth
	mustHold(t, dir, "1 2 3 4 6 7", "20260303")
	done, err := Repair(dir, []string{backup})
	if err != nil || len(done) != 1 || done[0].Added != 1 || len(Check(dir)) > 0 {
		t.Fatal(done, err, Check(dir))
	}
	replay(t, dir, 6, 8)
	mustHold(t, dir, "1 2 3 4 5 6 7 8")
}

func TestOneBadDayLeavesTheOthers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "accounting")
	replay(t, dir, 1, 17)
	day := func(n int) string { return filepath.Join(dir, fmt.Sprint(20260302+n)) }
	zip := func(text []byte) []byte { return compress(text)[:20] }
	check(t, rewrite(day(0), zip), os.Rename(day(0), day(0)+".gz"), os.Remove(day(1)), os.Mkdir(day(1), 0o700),
		rewrite(day(2), func(text []byte) []byte { return text[:len(text)-9] }), os.Truncate(day(3), 0))
	mustHold(t, dir, "8 9 10 16 17", "20260302.gz", "20260303", "20260304", "20260305")
	_, err := Repair(dir, nil)
	check(t, err)
	mustHold(t, dir, "8 9 10 16 17", "20260303")
}

func TestRecordsGoOnAfterTheJournalHasGoneBack(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "accounting")
	replay(t, dir, 1, 3)
	now := time.Now().Unix() + 60
	for range 2 {
		log, err := Open(dir)
		check(t, err)
		log.Write(Record{Serial: 1, Time: noon, Kind: Ended, Job: finished(1)})
		log.Write(Record{Serial: 2, Time: now, Kind: Ended, Job: finished(4)})
		check(t, log.Close())
		mustHold(t, dir, "1 2 3 4")
	}
}

func TestALogThatIsCutUnderTheServerIsTold(t *testing.T) {
	dir, now := filepath.Join(t.TempDir(), "accounting"), time.Now()
	log, err := Open(dir)
	check(t, err)
	log.Write(Record{Serial: 1, Time: now.Unix(), Kind: Ended, Job: finished(1)})
	check(t, log.Flush(), os.Truncate(filepath.Join(dir, now.Format(dayLayout)), 10))
	log.Write(Record{Serial: 2, Time: now.Unix(), Kind: Ended, Job: finished(2)})
	check(t, log.Close())
	mustHold(t, dir, "2", now.Format(dayLayout))
}

// cutDay returns logs that have lost the fifth record, and a backup that has it but none after it.
func cutDay(t *testing.T) (dir, backup string) {
	dir, backup = filepath.Join(t.TempDir(), "accounting"), filepath.Join(t.TempDir(), "accounting")
	replay(t, backup, 1, 5)
	replay(t, dir, 1, 6)
	check(t, os.Truncate(filepath.Join(dir, "20260303"), 700))
	replay(t, dir, 6, 8) // the journal no longer has the fifth
	return dir, backup
}

func TestARepairKeepsADayThatWasCompressedAfterItsLoss(t *testing.T) {
	dir, backup := cutDay(t)
	day := filepath.Join(dir, "20260303")
	check(t, rewrite(day, compress), os.Rename(day, day+".gz"))
	_, err := Repair(dir, []string{backup})
	check(t, err)
	mustHold(t, dir, "1 2 3 4 5 6 7 8")
}

func TestALaterRepairAddsWhatWasGivenUp(t *testing.T) {
	dir, backup := cutDay(t)
	_, err := Repair(dir, nil)
	check(t, err)
	mustHold(t, dir, "1 2 3 4 6 7 8")
	for _, days := range []int{1, 0} {
		done, err := Repair(dir, []string{backup})
		mustHold(t, dir, "1 2 3 4 5 6 7 8")
		if err != nil || len(done) != days {
			t.Fatal(done, err)
		}
	}
}
