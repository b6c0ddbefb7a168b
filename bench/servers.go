package main

import "fmt"

// measureServers submits to one server, and again once two more have joined it. All three share this machine's cores and disk.
func measureServers(l *lab) {
	first, script := l.startServer("server1"), l.file("train.sh", sweepScript)
	first.set("reject_unsatisfiable = False")
	login := first.joinLogin()
	user := l.startKerf("login", "mom", "--join", first.token("login"), "--host", "login2").users
	commands, requests := l.scaled(2000), l.scaled(50_000)
	rates := func() (fromShells, fromMany float64) {
		return inParallel(commands, shells, func(int) { user.run("qsub", script) }), login.sweep(requests)
	}
	fromShells, fromMany := rates()

	l.startServer("server2", "--join", first.token("server"))
	l.startServer("server3", "--join", first.token("server"))
	user.run("qsub", script) // it waits out the election
	replicatedShells, replicatedMany := rates()
	l.report(figure{fmt.Sprintf("%d qsubs from four shells to three servers", commands), "1/s", replicatedShells, baseline{"one server", fromShells}, atLeast(0.5).times()})
	l.report(figure{fmt.Sprintf("%d submissions, 256 at once", requests), "1/s", replicatedMany, baseline{"one server", fromMany}, atLeast(0.5).times()})
}
