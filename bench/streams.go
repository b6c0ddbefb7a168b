package main

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/creack/pty"
)

// measureStreams has a login host, a server and a compute host, so that every byte crosses TLS twice.
func measureStreams(l *lab) {
	server := l.startServer("server")
	l.startKerf("node", "mom", "--join", server.token("mom"), "--host", "node1", "--layout", l.file("host.toml", oneHost))
	user := l.startKerf("login", "mom", "--join", server.token("login"), "--host", loginName).users

	size := l.scaled(500 * megabyte)
	source := []string{"head", "-c", strconv.Itoa(size), "/dev/zero"}
	rate := func(command *exec.Cmd) float64 {
		var out counter
		command.Stdout = &out
		took := timed(func() { check(finish(command)) })
		expect(int(out) == size, "%s gave %d of %d bytes", command, out, size)
		return float64(size) / megabyte / took * 1e3
	}
	floor := baseline{"a pipe", rate(user.command("/usr/bin/env", source...))}

	id := user.run("qsub", "-o", "/dev/null", "-e", "/dev/null", "--", "/bin/sleep", "600")
	remote := func(words ...string) *exec.Cmd {
		command := user.command("pbs_tmrsh", append([]string{"node1"}, words...)...)
		command.Env = slices.Concat(command.Env, []string{"PBS_JOBID=" + id})
		return command
	}
	l.await("the job", 10*time.Millisecond, func() bool { return finish(remote("true")) == nil })
	var throughput float64
	server.profiled("tmrsh", func() { throughput = rate(remote(source...)) })
	l.report(figure{fmt.Sprintf("%s MB from pbs_tmrsh", digits(float64(size)/megabyte)), "MB/s", throughput, floor, atLeast(100)})
	l.report(figure{"the same from qsub -I", "MB/s", rate(user.command("qsub", append([]string{"-I", "--"}, source...)...)), floor, atLeast(100)})
	l.report(figure{name: "a key's echo in qsub -I", unit: "ms", value: l.timeEcho(user), target: atMost(5)})
	user.run("qdel", id)
}

type counter int

func (c *counter) Write(data []byte) (int, error) {
	*c += counter(len(data))
	return len(data), nil
}

// timeEcho types at a job that answers each key in upper case, so that no terminal's own echo can pass for it.
func (l *lab) timeEcho(user shell) float64 {
	qsub := user.command("qsub", "-I", "--", "/bin/sh", "-c", "stty raw -echo; printf @; exec stdbuf -o0 tr k K")
	terminal := must(pty.Start(qsub))
	defer qsub.Wait() //nolint:errcheck // it is hung up on
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	must(screen.ReadString('@'))
	took := make([]float64, 100)
	for i := range took {
		l.sleep(5 * time.Millisecond)
		took[i] = timed(func() {
			must(io.WriteString(terminal, "k"))
			must(screen.ReadString('K'))
		})
	}
	return median(took)
}
