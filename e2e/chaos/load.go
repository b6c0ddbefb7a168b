package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A job notes that it began, under the tag of the qsub that made it. On each of its hosts
// it then locks a file for each of its GPUs, for as long as it runs.
const (
	jobScript = `#!/bin/sh
echo "began $PBS_JOBID $PBS_JOBNAME" >>"$PBS_O_WORKDIR/effects"
[ "$KERF_NHOSTS" = 1 ] || launcher="pbsdsh -u --"
exec $launcher "$PBS_O_WORKDIR/use-gpus" "$PBS_O_WORKDIR" "$SECONDS_TO_RUN"
`
	useScript = `#!/bin/bash
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do
	exec {lock}>"$1/gpus/$gpu"
	flock -n $lock && verdict=locked || verdict=clash
	echo "$verdict $PBS_JOBID $gpu" >>"$1/effects"
done
exec sleep "$2"
`
	submitters = 3
)

func writeJobFiles(work string) error {
	return errors.Join(os.Mkdir(filepath.Join(work, "gpus"), 0o755),
		os.WriteFile(filepath.Join(work, "job"), []byte(jobScript), 0o755),
		os.WriteFile(filepath.Join(work, "use-gpus"), []byte(useScript), 0o755))
}

// load submits jobs until it is stopped.
type load struct {
	halt       context.CancelFunc
	submitters sync.WaitGroup
	resting    atomic.Bool

	mu           sync.Mutex
	acknowledged []string // an array as its elements
}

func startLoad(c *cluster) *load {
	ctx, halt := context.WithCancel(context.Background())
	l := &load{halt: halt}
	for i := range uint64(submitters) {
		random := rand.New(rand.NewPCG(*seed, i+1))
		l.submitters.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				if !l.resting.Load() {
					l.submit(c.login, random, fmt.Sprintf("tag%d-%d", i, n))
				}
				pause(ctx, time.Duration(random.IntN(1200))*time.Millisecond)
			}
		})
	}
	return l
}

func (l *load) submit(login *machine, random *rand.Rand, tag string) {
	shapes := [][]string{
		{"-l", "select=1:ngpus=1"}, {"-l", "select=1:ngpus=1"}, {"-l", "select=1:ngpus=1"}, {"-l", "select=1:ngpus=3"},
		{"-l", "select=2:ngpus=1", "-l", "place=scatter"}, {"-l", "select=1:ngpus=1", "-J", "1-2"},
	}
	args := append(shapes[random.IntN(len(shapes))],
		"-N", tag, "-r", "y", "-j", "oe", "-o", os.DevNull, "-v", fmt.Sprintf("SECONDS_TO_RUN=%.2f", 1.5*random.Float64()), "job")
	id, err := login.ask("qsub", args...)
	if err != nil {
		log.Print(err)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if strings.Contains(id, "[]") {
		l.acknowledged = append(l.acknowledged, strings.Replace(id, "[]", "[1]", 1), strings.Replace(id, "[]", "[2]", 1))
	} else {
		l.acknowledged = append(l.acknowledged, id)
	}
}

func (l *load) stop() (acknowledged []string) {
	l.halt()
	l.submitters.Wait()
	return l.acknowledged
}
