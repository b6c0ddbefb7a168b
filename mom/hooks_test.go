package mom

import (
	"os"
	"strings"
	"testing"

	"github.com/kerf-hpc/kerf/internal/hookrun"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/momapi"
)

// hooks installs a shell script for each event. Each first adds its event to the file "events".
func (s *site) hooks(scripts map[string]string) *site {
	config := &momapi.Config{Revision: 1}
	for event, script := range scripts {
		source := "#!/bin/sh\ncd " + s.dir + "; echo " + event + " >> events\n" + script + "\n"
		config.Hooks = append(config.Hooks, momapi.Hook{Name: event, Events: []string{event}, Enabled: true, ContentType: hookrun.Executable, Source: []byte(source)})
	}
	s.send(momapi.Command{Config: config})
	return s
}

func (s *site) events() string {
	text, _ := os.ReadFile(s.dir + "/events")
	return strings.Join(strings.Fields(string(text)), " ")
}

func TestHooksRunInOrderAndOnce(t *testing.T) {
	t.Parallel()
	s := emulated(t).hooks(map[string]string{
		"exechost_startup": "", "execjob_prologue": "", "execjob_end": "",
		"execjob_begin":    `echo '{"set": {"Variable_List.A": "a"}}'`,
		"execjob_launch":   `echo '{"set": {"env.B": "b", "env.NCPUS": "7"}}'`,
		"execjob_epilogue": `grep -q '"Exit_status":0' && echo status >> events; exit 1`,
	})
	o := s.job("echo $A $B $NCPUS")
	o.prints("a b 7")
	s.stop()
	s.up()
	o.ended()
	equal(t, "events", s.events(), "exechost_startup execjob_begin execjob_prologue execjob_launch execjob_epilogue status execjob_end")
	o.leavesNothing()
}

func TestARejectedJobNeverStarts(t *testing.T) {
	t.Parallel()
	s := emulated(t).hooks(map[string]string{"execjob_prologue": `echo '{"reject": "no scratch"}'`, "execjob_epilogue": "", "execjob_end": ""})
	o := s.job("").start()
	equal(t, "retry", o.ends(job.ExitHookRefused, "no scratch").Retry, true)
	equal(t, "it ran", exists(o.OutputPath()), false)
	equal(t, "events", s.events(), "execjob_prologue execjob_end")
	o.leavesNothing()
}

func TestDeletingAJobKillsItsPrologue(t *testing.T) {
	t.Parallel()
	s := emulated(t).hooks(map[string]string{"execjob_prologue": "trap '' TERM; sleep 600 & echo $! >> events; wait"})
	o := s.job("").start()
	s.until("the hook's child", func() bool { return strings.Contains(s.events(), " ") })
	equal(t, "revision", o.delete(10).ended().Revision, 2)
	s.until("the hook's child to die", func() bool { return gone(strings.Fields(s.events())[1]) })
	equal(t, "it ran", exists(o.OutputPath()), false)
}

func TestAPeriodicHookTakesAVnodeOffline(t *testing.T) {
	t.Parallel()
	s := emulated(t)
	s.hooks(map[string]string{"exechost_periodic": `echo '{"offline": {"` + s.heard().host.Vnodes[1].Name + `": "fan"}}'`})
	s.until("the report", func() bool { return len(s.offline) > 0 })
	equal(t, "offline", s.heard().offline[0], momapi.Fault{Vnode: 1, Reason: "fan"})
}
