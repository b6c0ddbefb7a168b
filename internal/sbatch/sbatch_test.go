package sbatch

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	selectspec "github.com/kerf-hpc/kerf/select"
)

// translate returns the options, apart from the two that every plain script gets, and the notes.
func translate(line string) (options, notes string) {
	t := Translate([][]string{strings.Fields(line)}, nil)
	own := slices.DeleteFunc(t.Options, func(option string) bool { return option == "-j oe" || option == "-V" })
	return strings.Join(own, " "), strings.Join(t.Notes[:len(t.Notes)-1], "\n")
}

func TestWhatHasAnEquivalent(t *testing.T) {
	t.Setenv("USER", "ann")
	for line, want := range map[string]string{
		"--nodes=2 --gres=gpu:8":                         "-l select=2:ngpus=8 -l place=scatter",
		"-N2 --ntasks-per-node 4 -c 8 --gpus-per-task=1": "-l select=2:ncpus=32:mpiprocs=4:ompthreads=8:ngpus=4 -l place=scatter",
		"-N 2 -n 5":                   "-l select=1:ncpus=3:mpiprocs=3:ompthreads=1+1:ncpus=2:mpiprocs=2:ompthreads=1 -l place=scatter",
		"--gpus=16 --gpus-per-node=8": "-l select=2:ngpus=8 -l place=scatter",
		"--ntasks-per-node=4 --gpus=8 --gpus-per-task=1": "-l select=2:ncpus=4:mpiprocs=4:ompthreads=1:ngpus=4 -l place=scatter",
		"-n 16 --gpus-per-node=4 --gpus-per-task=1":      "-l select=4:ncpus=4:mpiprocs=4:ompthreads=1:ngpus=4 -l place=scatter",
		"-N 4 -n 2":                    "-l select=2:ncpus=1 -l place=scatter",
		"-n 8 --tasks-per-node=4":      "-l select=2:ncpus=4:mpiprocs=4:ompthreads=1 -l place=scatter",
		"-n 64 -c 2 --mem-per-cpu=500": "-l select=64:ncpus=2:mem=1000mb",
		"-n 4 -G a100:4":               "-l select=4:ncpus=1:ngpus=1:gpu_model=a100",
		"-N 2 --gpus=6 --cpus-per-gpu=4 --mem-per-gpu=8G": "-l select=2:ncpus=12:ngpus=3:mem=24gb -l place=scatter",
		"-N 1 --gpus-per-node=2 --ntasks-per-gpu=2":       "-l select=1:ncpus=4:mpiprocs=4:ompthreads=1:ngpus=2",
		"-N 1 --gpus=4 --gpus-per-task=2":                 "-l select=1:ncpus=2:mpiprocs=2:ompthreads=1:ngpus=4",
		"--gres=gpu":                                      "-l select=1:ngpus=1",
		"--gres gpu:h100":                                 "-l select=1:ngpus=1:gpu_model=h100",
		"--gres=gpu:2080ti:2 --mem=1T":                    "-l select=1:ngpus=2:gpu_model=2080ti:mem=1tb",
		"--gpus-per-node=v100:2 --mem 4096":               "-l select=1:ngpus=2:gpu_model=v100:mem=4gb",
		"--cpus-per-task=4 --mem=2GB":                     "-l select=1:ncpus=4:mem=2gb",
		"--mincpus=6":                                     "-l select=1:ncpus=6",
		"-N 2 --exclusive":                                "-l select=2 -l place=scatter:exclhost",
		"--mem=0":                                         "-l select=1 -l place=exclhost",
		"-N 3 -w gpu[01-02]":                              "-l select=1:host=gpu01+1:host=gpu02+1 -l place=scatter",
		"-N 4 --nodes=1":                                  "-l select=1",

		"-t 90":                    "-l walltime=01:30:00",
		"-t 10:30":                 "-l walltime=00:10:30",
		"--time=36:00:05":          "-l walltime=36:00:05",
		"--time 2-12":              "-l walltime=60:00:00",
		"--time=1-2:30":            "-l walltime=26:30:00",
		"-t1-00:00:01":             "-l walltime=24:00:01",
		"--time=120 --time-min=30": "-l min_walltime=00:30:00,max_walltime=02:00:00",
		"--begin=16:30":            "-a 1630",
		"-b 4pm":                   "-a 1600",
		"--begin=noon":             "-a 1200",
		"-b 2035-01-20T12:34:56":   "-a 203501201234.56",

		"--job=train --part=a,b -A lab":           "-N train -q a,b -A lab",
		"-a 0-15:4,20%2":                          "-J 0-15:4,20%2",
		"-J fit -a 1-3 -o %u/%x.%a -e 100%%":      "-N fit -J 1-3 -o ann/fit.^array_index^ -e 100%",
		"-D /work -o log -e log":                  "-o /work/log",
		"-d afterok:1:2,afterany:3":               "-W depend=afterok:1:2,afterany:3",
		"--dependency=7":                          "-W depend=afterany:7",
		"--mail-type=end,FAIL --mail-user=a@b.eu": "-m ae -M a@b.eu",
		"--mail-type=ALL,ARRAY_TASKS":             "-m abej",
		"--mail-type=NONE":                        "-m n",
		"-HW --no-requeue --parsable":             "-h -r n -W block=true",
		"--export=ALL,A=1,B":                      "-v A=1,B",
	} {
		options, notes := translate(line)
		if options != want || notes != "" {
			t.Errorf("%s\n gives %s\n  want %s\n%s", line, options, want, notes)
		}
	}
}

func TestWhatDiffersIsNamed(t *testing.T) {
	for line, want := range map[string][2]string{
		"--qos high -p gpu":                {"-q gpu", "--qos=high has no equivalent"},
		"-x gpu01":                         {"", "--exclude=gpu01 has no equivalent"},
		"-N 2-4":                           {"-l select=2 -l place=scatter", "--nodes=2-4 has no equivalent"},
		"-N $NODES":                        {"", "--nodes=$NODES is left out"},
		"-n 4 --mem=8G":                    {"-l select=1:ncpus=4:mpiprocs=4:ompthreads=1:mem=8gb", "there is no --nodes"},
		"--gres=gpu:2,nvme:100":            {"-l select=1:ngpus=2", "--gres=nvme:100 has no equivalent"},
		"--gres=gpu:a100:1,gpu:v100:1":     {"-l select=1:ngpus=1:gpu_model=a100", "--gres=gpu:v100:1 has no equivalent"},
		"--exclusive=user":                 {"", "--exclusive=user has no equivalent"},
		"-t UNLIMITED":                     {"", "--time=UNLIMITED has no equivalent"},
		"-t 1:2:3:4":                       {"", "--time=1:2:3:4 is left out"},
		"--begin=now+1hour":                {"", "--begin=now+1hour has no equivalent"},
		"-o logs/%x-%j.out":                {"-o logs/", "%x in --output=logs/%x-%j.out has no equivalent"},
		"-a 1-2 -o run-%A_%a.out":          {"-J 1-2 -o ./", "%A in --output=run-%A_%a.out has no equivalent"},
		"-d singleton,afterok:3,after:4+5": {"-W depend=afterok:3", "--dependency=after:4+5 has no equivalent"},
		"-d afterok:1?afterok:2":           {"", "waits for all"},
		"--mail-type=FAIL":                 {"-m ae", "also mails when the job succeeds"},
		"--signal=B:USR1@300":              {"-W warn=USR1@300", "each must catch or ignore USR1"},
	} {
		if options, notes := translate(line); options != want[0] || !strings.Contains(notes, want[1]) {
			t.Errorf("%s gives %q and %q, not %q", line, options, notes, want)
		}
	}
}

func TestSlurmsDefaultsAreSpeltOut(t *testing.T) {
	for line, want := range map[string][]string{"": {"-j oe", "-V"}, "-e err --export=NONE": {"-e err"}} {
		if got := Translate([][]string{strings.Fields(line)}, nil).Options; !slices.Equal(got, want) {
			t.Errorf("%q gives %q, not %q", line, got, want)
		}
	}
}

func TestTheChunksAddUpToWhatWasAskedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := shape{nodes: rapid.Int64Range(1, 9).Draw(t, "nodes"), coresPerTask: rapid.Int64Range(1, 9).Draw(t, "cores"), bytesPerCore: 1 << 20}
		s.tasks, s.gpus = rapid.Int64Range(s.nodes, 99).Draw(t, "tasks"), rapid.Int64Range(0, 99).Draw(t, "gpus")
		chunks, err := selectspec.Parse(s.selectOf(s.hostCount()), selectspec.Builtin())
		if err != nil {
			t.Fatal(err)
		}
		totals, _ := chunks.Totals(selectspec.Builtin())
		cores := s.tasks * s.coresPerTask
		got := []int64{int64(chunks.Chunks()), totals.N("ncpus"), totals.N("ngpus"), totals.N("mem")}
		if want := []int64{s.nodes, cores, s.gpus, cores << 20}; !slices.Equal(got, want) {
			t.Fatalf("%s has %d, not %d", chunks, got, want)
		}
	})
}

func TestTheWorkFolderStaysText(t *testing.T) {
	for folder, want := range map[string]string{"run": `cd "$PBS_O_WORKDIR"/'run'`, "/a/$(it's)": `cd '/a/$(it'\''s)'`} {
		if notes := Translate([][]string{{"--chdir", folder}}, nil).Notes; !strings.HasSuffix(notes[len(notes)-1], want) {
			t.Errorf("for %s it says %q", folder, notes)
		}
	}
}
