// Chaos runs jobs on a cluster of real daemons while it kills, freezes and cuts them off and fills their
// disks. It then checks the cluster's promises against what the jobs themselves wrote.
//
// As root it works in network and mount namespaces of its own. Without root it only kills and freezes.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"
)

var (
	bin       = flag.String("bin", "bin", "the folder of the built commands")
	faults    = flag.Int("faults", 1000, "how many faults to cause")
	failovers = flag.Int("failovers", 3, "how often to time the loss of the leader, for each kind of fault")
	servers   = flag.Int("servers", 3, "1 or 3")
	seed      = flag.Uint64("seed", uint64(time.Now().Unix()), "chooses the faults and jobs")
)

const isolatedVariable = "KERF_CHAOS_ISOLATED"

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	isolated := os.Getenv(isolatedVariable) != ""
	if !isolated {
		if inner, err := isolate(); err == nil {
			context.AfterFunc(ctx, func() { _ = inner.Process.Signal(os.Interrupt) })
			_ = inner.Wait()
			os.Exit(inner.ProcessState.ExitCode())
		}
		fmt.Println("Without root there are no partitions and no full disks.")
	}
	if err := run(ctx, isolated); err != nil {
		fmt.Println("FAIL:", err)
		os.Exit(1)
	}
}

func isolate() (*exec.Cmd, error) {
	inner := exec.Command("/proc/self/exe", os.Args[1:]...)
	inner.Stdout, inner.Stderr, inner.Env = os.Stdout, os.Stderr, append(os.Environ(), isolatedVariable+"=1")
	inner.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	return inner, inner.Start()
}

func run(ctx context.Context, isolated bool) (err error) {
	if *servers != 1 && *servers != 3 {
		return errors.New("-servers is 1 or 3")
	}
	if *bin, err = filepath.Abs(*bin); err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "kerf-chaos-")
	if err != nil {
		return err
	}
	fmt.Printf("Seed %d. Logs are in %s, and stay there after a failure.\n", *seed, work)
	diary, err := os.Create(filepath.Join(work, "faults.log"))
	if err != nil {
		return err
	}
	log.SetOutput(diary)
	c := &cluster{work: work, isolated: isolated}
	defer func() {
		if c.close(err != nil); err == nil {
			err = os.RemoveAll(work)
		}
	}()
	if err := c.build(ctx); err != nil {
		return err
	}
	if err := c.timeFailovers(ctx); err != nil {
		return err
	}
	load := startLoad(c)
	caused := c.causeFaults(ctx, rand.New(rand.NewPCG(*seed, 0)))
	acknowledged := load.stop()
	fmt.Printf("Faults: %v.\n", caused)
	if err := c.drain(ctx); err != nil {
		return err
	}
	return c.judge(acknowledged)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// await repeats a probe until it succeeds.
func await(ctx context.Context, patience time.Duration, probe func() error) error {
	for giveUp := time.Now().Add(patience); ; pause(ctx, 200*time.Millisecond) {
		if err := probe(); err == nil || ctx.Err() != nil || time.Now().After(giveUp) {
			return errors.Join(err, ctx.Err())
		}
	}
}
