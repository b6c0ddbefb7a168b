package main

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"time"
)

// batchSystem is Kerf or Slurm on one host of 32 cores, driven only through its commands.
type batchSystem struct {
	*lab
	users               shell
	pids                []int
	submit, hold, array string
	listings            [3]string // short, full and JSON
}

// scores are the figures that two systems are compared by.
type scores struct {
	submit, start, burst, array, submits, memory float64
	listings                                     [3]float64
}

func measurePeers(l *lab) {
	var theirs scores
	if err := slurmUsable(); err != nil {
		log.Print("  without Slurm: ", err)
	} else {
		must(inLab(l.ctx, part{name: "slurm", measure: func(l *lab) { theirs = l.startSlurm().score() }}, l.size))
	}
	k := l.startOneHost()
	ours := batchSystem{
		lab: l, users: k.users, pids: []int{k.pid()}, submit: "qsub -o /dev/null -e /dev/null", hold: "-h", array: "-J",
		listings: [3]string{"qstat", "qstat -f", "qstat -f -F json"},
	}.score()

	compare := func(name, unit string, own, other float64, goal target) {
		l.report(figure{name, unit, own, baseline{"Slurm", other}, goal.times()})
	}
	compare("one qsub", "ms", ours.submit, theirs.submit, atMost(1.0/2))
	compare("qsub from four shells", "1/s", ours.submits, theirs.submits, atLeast(2))
	compare("from qsub to the job's first line", "ms", ours.start, theirs.start, atMost(1.0/25))
	compare(fmt.Sprintf("a burst of %d jobs", l.scaled(burstJobs)), "1/s", ours.burst, theirs.burst, atLeast(4))
	compare(fmt.Sprintf("an array of %d", l.scaled(arrayJobs)), "1/s", ours.array, theirs.array, atLeast(6))
	held := fmt.Sprintf(" of %d jobs", l.scaled(heldJobs))
	compare("qstat"+held, "ms", ours.listings[0], theirs.listings[0], atMost(1.0/3))
	compare("qstat -f"+held, "ms", ours.listings[1], theirs.listings[1], atMost(1.0/2))
	compare("qstat -f -F json"+held, "ms", ours.listings[2], theirs.listings[2], atMost(1.0/5))
	compare("memory with those jobs", "MB", ours.memory, theirs.memory, atMost(1.5))
}

const burstJobs, arrayJobs, heldJobs = 300, 1000, 5000

func (b batchSystem) score() (s scores) {
	jobs := b.newTally()
	qsub := func(options ...string) {
		words := append(strings.Fields(b.submit), options...)
		b.users.run(words[0], append(words[1:], jobs.script)...)
	}
	starts := make([]float64, max(b.scaled(9), 3))
	for i := range starts {
		b.awaitIdle()
		b.sleep(time.Second/2 + rand.N(time.Second)) // at no fixed point of a scheduler's tick
		starts[i] = jobs.await(1, func() { qsub() })
	}
	s.start = median(starts)

	rate := func(count int, submit func()) float64 {
		b.awaitIdle()
		return float64(count) / jobs.await(count, submit) * 1e3
	}
	burst, array, held := b.scaled(burstJobs), b.scaled(arrayJobs), b.scaled(heldJobs)
	s.burst = rate(burst, func() { inParallel(burst, shells, func(int) { qsub() }) })
	s.array = rate(array, func() { qsub(b.array, fmt.Sprint("1-", array)) })

	b.awaitIdle()
	single := held / 25
	s.submit = typical(single, func() { qsub(b.hold) })
	s.submits = inParallel(held-single, shells, func(int) { qsub(b.hold) })
	s.memory = proportionalBytes(b.pids...) / megabyte
	for i, listing := range b.listings {
		var out bytes.Buffer
		s.listings[i] = typical(5, func() { b.list(listing, &out) })
		listed := bytes.Count(out.Bytes(), []byte(scriptName))
		expect(listed >= held, "%s names %d of %d jobs", listing, listed, held)
	}
	return s
}

func (b batchSystem) list(listing string, out *bytes.Buffer) {
	words := strings.Fields(listing)
	command := b.users.command(words[0], words[1:]...)
	out.Reset()
	command.Stdout = out
	check(finish(command))
}

func (b batchSystem) awaitIdle() {
	b.await("an empty queue", 50*time.Millisecond, func() bool { return !strings.Contains(b.users.run(b.listings[0]), scriptName) })
}

// tally counts jobs as they run, without asking the batch system: each writes one byte to a pipe.
type tally struct {
	script string
	pipe   *os.File
}

const scriptName = "tally.sh"

func (l *lab) newTally() tally {
	path := l.path("tally")
	check(syscall.Mkfifo(path, 0o600))
	check(os.Chmod(path, 0o666))
	pipe := must(os.OpenFile(path, os.O_RDWR, 0))
	l.atEnd(func() { pipe.Close() })
	return tally{l.file(scriptName, "#!/bin/sh\necho 1<>"+path+"\n"), pipe}
}

// await returns the milliseconds from the start of submit until count jobs have run.
func (t tally) await(count int, submit func()) float64 {
	began := time.Now()
	check(t.pipe.SetReadDeadline(began.Add(patience)))
	defer background(func() {
		if err := attempt(submit); err != nil {
			_ = t.pipe.SetReadDeadline(began)
			panic(err)
		}
	})()
	must(io.CopyN(io.Discard, t.pipe, int64(count)))
	return millis(time.Since(began))
}
