package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/bus"
	"github.com/kerf-hpc/kerf/internal/clusterapi"
	"github.com/kerf-hpc/kerf/internal/daemon"
	"github.com/kerf-hpc/kerf/internal/pki"
	"github.com/kerf-hpc/kerf/internal/uplink"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// join makes this process a member of a cluster, as a daemon is: with a key, a certificate and a TLS connection of its own.
func (l *lab) join(name, tokenText string) *nats.Conn {
	token, dir := must(pki.ParseToken(tokenText)), must(os.MkdirTemp(l.dir, name))
	check(os.MkdirAll(daemon.StateDir(dir), 0o700))
	identity := must(uplink.Open(dir, name))
	check(identity.Join(l.ctx, &token))
	return must(uplink.Dial(identity, nil, slog.New(slog.DiscardHandler), new(slog.LevelVar))).Conn
}

// login is a login host whose users need no process to ask the server something.
type login struct {
	*lab
	conn *nats.Conn
}

const loginName = "login1"

func (k *kerfd) joinLogin() login {
	conn := k.join(loginName, k.token("login"))
	k.atEnd(conn.Close)
	return login{k.lab, conn}
}

// call is what a command and its daemon do together, which includes asking again while no server leads.
func call[Q, A any](h login, user string, op api.Op[Q, A], question Q) (answer A, err error) {
	ctx, cancel := context.WithTimeout(h.ctx, patience)
	defer cancel()
	ask := wire.Encode(api.Forwarded{
		Caller:  api.Caller{User: user, UID: 1000, Groups: []string{"users"}},
		Request: api.Request{Version: api.Version, Op: string(op), Key: rand.Text(), Body: wire.Encode(question)},
	})
	err = clusterapi.Persist(ctx, func() error {
		reply, err := h.conn.RequestWithContext(ctx, bus.Ask.For(loginName), ask)
		if err != nil {
			return clusterapi.Silence(h.conn, err)
		}
		return api.Open(reply.Data, &answer)
	})
	return answer, err
}

func (h login) counts() clusterapi.Counts {
	return must(clusterapi.Ask(h.ctx, h.conn, loginName, clusterapi.Ping, clusterapi.PulseQuery{Count: true})).Counts
}

const (
	sweepUsers  = 100
	sweepScript = "#!/bin/bash\nmodule load cuda\ncd $PBS_O_WORKDIR\npython train.py --seed $SEED\n"
)

// sweepJob is one job of a parameter sweep. Each has a name, arguments and variables of its own.
func sweepJob(user string, i int) api.Submission {
	name, seed, home := "run-"+strconv.Itoa(i), "SEED="+strconv.Itoa(i), "/home/"+user
	chunk := [...]string{"1:ncpus=16:ngpus=1", "1:ncpus=16:ngpus=1", "1:ncpus=32:ngpus=2"}[i%3]
	return api.Submission{
		Settings: []attr.Setting{
			{Name: "Job_Name", Value: name},
			{Name: "Resource_List", Key: "select", Value: chunk},
			{Name: "Resource_List", Key: "walltime", Value: [...]string{"01:00:00", "04:00:00", "12:00:00"}[i/3%3]},
		},
		Script: []byte(sweepScript), WorkDir: home + "/sweep", Arguments: "-N " + name + " -v " + seed + " train.sh",
		Variables: []string{
			"PBS_O_HOME=" + home, "PBS_O_LANG=C.UTF-8", "PBS_O_LOGNAME=" + user, "PBS_O_PATH=/usr/local/bin:/usr/bin:/bin",
			"PBS_O_SHELL=/bin/bash", "PBS_O_WORKDIR=" + home + "/sweep", "PBS_O_SYSTEM=Linux", seed,
		},
	}
}

// sweep submits jobs for many users, with some requests under way at once, and returns how many it did in a second.
func (h login) sweep(jobs int) float64 {
	const atOnce = 256
	return inParallel(jobs, atOnce, func(i int) {
		user := fmt.Sprint("user", i%sweepUsers)
		must(call(h, user, api.Submit, sweepJob(user, i)))
	})
}
