package mom

import (
	"bytes"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
	"github.com/kerf-hpc/kerf/internal/spool"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// harms are what may happen to a file. Each takes its content.
var harms = map[string]func(path string, data []byte, random *rand.Rand) error{
	"damaged": func(path string, data []byte, random *rand.Rand) error {
		if len(data) == 0 {
			data = []byte{0}
		}
		data[random.IntN(len(data))] ^= 1 << random.IntN(8)
		return os.WriteFile(path, data, 0o600)
	},
	"truncated": func(path string, data []byte, random *rand.Rand) error {
		return os.WriteFile(path, data[:random.IntN(max(len(data), 1))], 0o600)
	},
	"removed": func(string, []byte, *rand.Rand) error { return nil },
	// Root reads a file whatever its mode, but not a link that leads to itself.
	"unreadable": func(path string, _ []byte, _ *rand.Rand) error { return os.Symlink(path, path) },
}

func TestHarmToOneFileOfASpoolTouchesOneJobAtMost(t *testing.T) {
	t.Parallel()
	// Job 1 is running, and job 2 has ended. Job 3 is running, and none of its files is harmed.
	for i, file := range []string{"host", "highest", "1.1.run", "1.1.result", "1.1.sock", "2.1.run", "2.1.result"} {
		for name, harm := range harms {
			t.Run(file+"/"+name, func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(uint64(i), uint64(len(name))))
				harmSpool(t, file, func(path string) {
					data, _ := os.ReadFile(path) // a socket has none
					must(0, os.Remove(path))
					must(0, harm(path, data, random))
				})
			})
		}
	}
}

func harmSpool(t *testing.T, file string, harm func(path string)) {
	s := emulated(t)
	const count = "echo $PBS_JOBID >> starts; "
	orders := []*order{s.job(count + "echo up;" + untilGo + "exit 7"), s.job(count + "echo up; exit 7"), s.job(count + "echo up;" + untilGo + "exit 7")}
	for _, o := range orders {
		o.Spec.NoRerun = true
		o.start().says("up").running()
		t.Cleanup(func() { os.RemoveAll("/var/tmp/pbs." + o.ID.On(o.Spec.Server)) }) // stays if its record is lost
	}
	orders[1].ended()
	s.settle()
	incarnation := s.heard().last.Incarnation
	s.stop()
	harm(s.mom.spool.State(file))
	s.options.Log = slog.New(slog.DiscardHandler)
	s.up()
	s.settle()
	equal(t, "incarnation", s.heard().last.Incarnation, incarnation)
	equal(t, "highest job", s.heard().lastFull.HighestJob, 3)
	equal(t, "runs", len(s.heard().runs), 3)
	for _, o := range orders {
		o.start() // as a new leader may
	}
	s.touch("go")
	for _, o := range orders {
		got, own := o.ended(), strings.HasPrefix(file, spool.Name(o.id))
		mayBeLost := own && file == "2.1.result" // which alone tells how a job ended while no MOM watched
		if got.Retry || got.Status != 7 && (!mayBeLost || got.Status != job.ExitHostLost || !strings.Contains(got.Comment, file)) {
			t.Errorf("job %v ended as %+v", o.ID, got)
		}
	}
	equal(t, "starts", strings.Count(string(must(os.ReadFile(s.dir+"/starts"))), "\n"), 3)
	s.send(momapi.Command{Forget: []job.RunID{orders[0].id, orders[1].id, orders[2].id}})
	s.until("their files to go", func() bool { return must(filepath.Glob(s.mom.spool.State("[0-9]*"))) == nil })
}

func TestNoChangedBitOfARecordIsBelieved(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "record")
	whole := record{Version: storedVersion, Incarnation: "i", Boot: "b", Temporary: []string{"/var/tmp/pbs.1.head"}}
	data := seal(whole)
	for bit := range 8 * len(data) {
		damaged := bytes.Clone(data)
		damaged[bit/8] ^= 1 << (bit % 8)
		must(0, os.WriteFile(path, damaged, 0o600))
		got, err := load[record](path)
		if err == nil && got.Sum != (checksum{}) { // recoverRun refuses a record that has lost its checksum
			t.Errorf("with bit %d changed it was read as %+v", bit, got)
		}
	}
	must(0, os.WriteFile(path, wire.Encode(map[int]any{1: 1, 2: "old"}), 0o600))
	equal(t, "a record of version 0.1.0", must(load[record](path)).Incarnation, "old")

	whole.Version++
	must(0, store(path, whole))
	_, err := load[record](path)
	equal(t, "a newer record is refused, and not taken for damaged", err != nil && !errors.Is(err, errDamaged), true)
}

func TestOnlyARunThatIsKnownNotToHaveBegunIsTriedAgain(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	begun, unbegun := s.job("").start(), s.job("").start()
	for _, o := range []*order{begun, unbegun} {
		o.ended()
		must(0, os.Remove(s.mom.spool.Result(o.id)))
	}
	s.stop()
	must(0, os.WriteFile(s.mom.spool.Preparing(unbegun.id), nil, 0o600))
	s.up()
	equal(t, "retry", begun.ends(job.ExitHostLost, s.mom.spool.Result(begun.id)).Retry, false)
	equal(t, "retry", unbegun.ends(job.ExitRetry, "while the job was starting").Retry, true)
}

func TestARunThatHasLostAllItsStateIsNotStartedAgain(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	o := s.job("echo $PBS_JOBID >> starts; echo up;" + untilGo)
	o.start().says("up").running()
	t.Cleanup(func() { os.RemoveAll("/var/tmp/pbs." + o.ID.On(o.Spec.Server)) })
	s.stop()
	for _, path := range must(filepath.Glob(s.mom.spool.State(spool.Name(o.id) + ".*"))) {
		must(0, os.Remove(path))
	}
	s.options.Log = slog.New(slog.DiscardHandler)
	s.up()
	o.start()
	s.touch("go")
	equal(t, "retry", o.ends(job.ExitHostLost, "is not known").Retry, false)
	equal(t, "starts", strings.Count(string(must(os.ReadFile(s.dir+"/starts"))), "\n"), 1)
}

func TestAJobWithoutItsRecordKeepsItsCores(t *testing.T) {
	s := machine(t)
	const cpus = "grep Cpus_allowed_list /proc/self/status; "
	o := s.job(cpus + "echo up; " + untilGo + cpus).start().says("up")
	t.Cleanup(func() { os.RemoveAll("/var/tmp/pbs." + o.ID.On(o.Spec.Server)) })
	o.running()
	s.stop()
	must(0, os.Truncate(s.mom.spool.Record(o.id), 10))
	s.up()
	s.mom.mu.Lock()
	equal(t, "cores", len(s.mom.runs[o.id].Cores), 1)
	s.mom.mu.Unlock()
	o.pause(true)
	o.pause(false)
	s.touch("go")
	o.ends(0, s.mom.spool.Record(o.id))
	before, after, _ := strings.Cut(o.output(), "\nup\n")
	equal(t, "its CPUs", after, before)
}
