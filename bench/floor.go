package main

import "os"

const shells = 4 // that submit at once

func measureFloor(l *lab) {
	user := l.shell(l.user)
	login := func(int) { user.run(l.user.Shell, "-l", "-c", "exec /bin/sh -c true") }
	l.report(figure{name: "sh -c true", unit: "ms", value: l.shellStart()})
	l.report(figure{name: "a login shell that starts it", unit: "ms", value: typical(100, func() { login(0) })})
	l.report(figure{name: "such login shells, four at once", unit: "1/s", value: inParallel(400, shells, login)})
	l.report(figure{name: "qsub --version", unit: "ms", value: typical(200, func() { user.run("qsub", "--version") })})

	log := must(os.Create(l.path("synced")))
	defer log.Close()
	l.report(figure{name: "a synced write of 512 bytes", unit: "ms", value: typical(200, func() {
		must(log.Write(make([]byte, 512)))
		check(log.Sync())
	})})
}

func (l *lab) shellStart() float64 {
	user := l.shell(l.user)
	return typical(200, func() { user.run("/bin/sh", "-c", "true") })
}
