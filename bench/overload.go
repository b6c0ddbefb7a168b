package main

import (
	"fmt"
	"os"
	"strings"
)

func measureOverload(l *lab) {
	const readers, jobs = 20, 10_000
	k, script := l.startServer("server"), l.file("train.sh", sweepScript)
	k.set("reject_unsatisfiable = False")
	k.joinLogin().sweep(jobs)
	submit := func() { k.users.run("qsub", script) }
	alone := baseline{"an ordinary qsub", typical(samples, submit)}

	for range readers {
		unread, out, err := os.Pipe()
		check(err)
		defer unread.Close()
		qstat := k.users.command("qstat", "-f")
		qstat.Stdout = out
		l.daemon(qstat)
		out.Close()
		must(unread.Read(make([]byte, 1)))
	}
	l.report(figure{fmt.Sprintf("qsub while %d listings are stalled", readers), "ms", typical(samples, submit), alone, atMost(2).times()})

	k.set(fmt.Sprint("max_unfinished_jobs = ", jobs))
	refusal := typical(samples, func() {
		_, err := k.users.try("qsub", script)
		expect(err != nil && strings.Contains(err.Error(), "max_unfinished_jobs"), "a qsub past the limit of jobs: %v", err)
	})
	l.report(figure{"the refusal of a qsub past the job limit", "ms", refusal, alone, atMost(2).times()})
}
