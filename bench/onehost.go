package main

import (
	"fmt"
	"time"
)

func measureIdle(l *lab) {
	k, jobs := l.startOneHost(), l.newTally()
	l.report(figure{name: "memory of kerf up", unit: "MB", value: proportionalBytes(k.pid()) / megabyte, target: atMost(100)})
	starts := make([]float64, 15)
	for i := range starts {
		l.sleep(100 * time.Millisecond)
		starts[i] = jobs.await(1, func() { k.users.run("qsub", "-o", "/dev/null", "-e", "/dev/null", jobs.script) })
	}
	l.report(figure{name: "from qsub to the job's first line", unit: "ms", value: median(starts), target: atMost(50)})
	submit := typical(200, func() { k.users.run("qsub", "-h", jobs.script) })
	l.report(figure{"one qsub", "ms", submit, baseline{"sh -c true", l.shellStart()}, atMost(5).times()})
}

func measureArray(l *lab) {
	k, elements := l.startOneHost(), l.scaled(1_000_000)
	k.admin.run("qstop", "workq")
	k.users.run("qsub", "--", "/bin/true") // what any first job costs is not the array's
	before := ownBytes(k.pid())
	var id string
	submit := timed(func() { id = k.users.run("qsub", "-J", fmt.Sprint("1-", elements), "--", "/bin/true") })
	l.report(figure{name: fmt.Sprint("qsub -J 1-", elements), unit: "ms", value: submit, target: atMost(1000)})
	l.report(figure{name: "its qdel", unit: "ms", value: timed(func() { k.users.run("qdel", id) }), target: atMost(1000)})
	l.report(figure{name: "memory that the two add", unit: "MB", value: (ownBytes(k.pid()) - before) / megabyte, target: atMost(10)})
}
