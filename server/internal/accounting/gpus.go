package accounting

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/durable"
)

const (
	// ledgerStep is the time that one line of the ledger covers, and so the precision of a report's ends.
	ledgerStep = 60
	// maxSilence is how long counts are believed. The leader repeats them each minute.
	maxSilence    = 3 * ledgerStep
	ledgerVersion = "1"
	ledgerEnd     = "." // tells a whole line from a torn one
)

// GPUCount is how many GPUs of one model are in one state for one cause.
type GPUCount struct {
	Model string
	State string
	Cause string
	Count int
}

// GPUTime is the seconds of all GPUs of one model in one state for one cause.
type GPUTime struct {
	Model, State, Cause string
	Seconds             int64
}

// Interval is a time through which the server watched the GPUs.
type Interval struct {
	From, To int64
	Times    []GPUTime
}

// gpuLedger adds up count times elapsed time, and writes a line a minute.
type gpuLedger struct {
	dir    string
	counts []GPUCount // since open.To
	open   Interval
}

// WriteGPUs says what the GPUs do from now on. It is called when that changes, and at least each minute.
func (l *Log) WriteGPUs(now int64, counts []GPUCount) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	ledger := &l.gpus
	var err error
	if silence := now - ledger.open.To; silence > maxSilence {
		err = ledger.flush()
		ledger.open = Interval{From: now, To: now}
	} else if silence > 0 {
		ledger.advance(now)
	}
	ledger.counts = append(ledger.counts[:0], counts...)
	if ledger.open.From/ledgerStep != ledger.open.To/ledgerStep {
		err = ledger.flush()
	}
	return err
}

// FlushGPUs writes the time up to the last WriteGPUs, so that a report sees it.
func (l *Log) FlushGPUs() error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.gpus.flush()
}

func (g *gpuLedger) advance(now int64) {
	for _, count := range g.counts {
		i := slices.IndexFunc(g.open.Times, func(t GPUTime) bool {
			return t.Model == count.Model && t.State == count.State && t.Cause == count.Cause
		})
		if i < 0 {
			i = len(g.open.Times)
			g.open.Times = append(g.open.Times, GPUTime{Model: count.Model, State: count.State, Cause: count.Cause})
		}
		g.open.Times[i].Seconds += int64(count.Count) * (now - g.open.To)
	}
	g.open.To = now
}

// flush drops an interval that it cannot write, which a report then shows as unrecorded.
func (g *gpuLedger) flush() error {
	done := g.open
	g.open = Interval{From: done.To, To: done.To}
	if len(done.Times) == 0 {
		return nil
	}
	text := fmt.Appendf(nil, "%s %d %d ", ledgerVersion, done.From, done.To)
	for _, t := range done.Times {
		for _, word := range []string{t.Model, t.State, t.Cause} {
			text = append(appendEscaped(text, word, false), ';')
		}
		text = append(strconv.AppendInt(text, t.Seconds, 10), ' ')
	}
	file, err := openLines(filepath.Join(g.dir, time.Unix(done.From, 0).Format(dayLayout)))
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, ledgerEnd+"\n"...))
	return errors.Join(err, file.Close())
}

// ReadGPUs calls each with the intervals beside the logs in dir, oldest first, and returns what it had to leave out.
// It includes all that overlap the period, and the day on either side. A to of 0 means no end.
func ReadGPUs(dir string, from, to int64, each func(Interval)) (damage Damage) {
	files, err := dayFiles(ledgerDir(dir))
	if err != nil && !durable.Missing(ledgerDir(dir)) {
		damage.Faults = append(damage.Faults, durable.Unreadable(ledgerDir(dir), err))
	}
	// The file before the period tells the capacity during a gap at its start.
	files = files[max(0, firstFrom(files, from)-1):]
	if to != 0 {
		files = files[:firstFrom(files, to+3*secondsPerDay)]
	}
	for _, file := range files {
		_ = damage.read(file.path, true, func(line []byte) error {
			interval, whole := parseInterval(string(line))
			if !whole {
				return errLine
			}
			each(interval)
			return nil
		})
	}
	damage.addEmpty(files[:max(0, len(files)-1)], nil)
	return damage
}

func isInterval(line []byte) bool {
	_, whole := parseInterval(string(line))
	return whole
}

func parseInterval(line string) (interval Interval, whole bool) {
	words := strings.Split(line, " ")
	if len(words) < 4 || words[0] != ledgerVersion || words[len(words)-1] != ledgerEnd {
		return interval, false
	}
	whole = true
	number := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		whole = whole && err == nil
		return n
	}
	interval.From, interval.To = number(words[1]), number(words[2])
	for _, word := range words[3 : len(words)-1] {
		parts := strings.Split(word, ";")
		if len(parts) != 4 {
			return interval, false
		}
		interval.Times = append(interval.Times, GPUTime{unescape(parts[0]), unescape(parts[1]), unescape(parts[2]), number(parts[3])})
	}
	return interval, whole && interval.From < interval.To
}
