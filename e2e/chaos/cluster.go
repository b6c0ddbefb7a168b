package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	computeHosts = 4
	layoutText   = `name = "chaos"
qmgr = """
set server acl_roots = root
set server managers = %s@*
set server node_fail_requeue = 5
"""
[[hosts]]
names = "gpu[1-%d]"
ncpus = 16
mem = "64gb"
gpus = 4
`
)

// cluster is the machines under test.
type cluster struct {
	work     string
	isolated bool

	servers, hosts []*machine
	login          *machine

	mu      sync.Mutex
	crashes []string // daemons that ended by themselves
}

// machine is a daemon, with a network namespace and a disk of its own if the cluster is isolated.
type machine struct {
	*cluster
	name, address string
	args          []string
	daemon        *exec.Cmd
	killed        chan struct{} // closed before its end is caused
	exited        chan struct{}
}

func (c *cluster) path(name string) string { return filepath.Join(c.work, name) }
func (m *machine) dir() string             { return filepath.Join(m.path(m.name), "kerf") }

func (c *cluster) machines() []*machine {
	if c.login == nil {
		return slices.Concat(c.servers, c.hosts)
	}
	return slices.Concat(c.servers, c.hosts, []*machine{c.login})
}

func (c *cluster) build(ctx context.Context) error {
	me, err := user.Current()
	if err != nil {
		return err
	}
	layout := c.path("layout.toml")
	err = errors.Join(os.Chmod(c.work, 0o755), os.WriteFile(layout, fmt.Appendf(nil, layoutText, me.Username, computeHosts), 0o644),
		writeJobFiles(c.work), c.makeSwitch())
	if err != nil {
		return err
	}
	firstPort := 10000 + 10*rand.N(1000)
	add := func(name, role string, args ...string) (*machine, error) {
		m := &machine{cluster: c, name: name}
		ip, err := m.provision(len(c.machines())+1, role == "server")
		if err != nil {
			return nil, err
		}
		m.args = append([]string{"mom", "--host", name}, args...)
		if role == "server" {
			m.address = fmt.Sprintf("%s:%d", ip, firstPort+2*len(c.servers))
			m.args = append([]string{"server", "--listen", m.address}, args...)
		}
		var token string
		if len(c.servers) > 0 {
			err = await(ctx, time.Minute, func() (err error) {
				token, err = c.servers[0].ask("kerf", "token", role)
				return err
			})
		}
		if err != nil {
			return nil, err
		}
		return m, m.start("KERF_TOKEN=" + token)
	}
	for i := range *servers {
		m, err := add(fmt.Sprint("server", i+1), "server", "--layout", layout)
		if err != nil {
			return err
		}
		c.servers = append(c.servers, m)
	}
	for i := range computeHosts {
		m, err := add(fmt.Sprint("gpu", i+1), "mom", "--layout", layout)
		if err != nil {
			return err
		}
		c.hosts = append(c.hosts, m)
	}
	if c.login, err = add("login", "login"); err != nil {
		return err
	}
	_, err = c.awaitHealth(ctx)
	return err
}

func (m *machine) start(env ...string) error {
	logFile, err := os.OpenFile(m.path(m.name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer logFile.Close()
	args := slices.Concat(m.inNamespace(), []string{filepath.Join(*bin, "kerf")}, m.args, []string{"--dir", m.dir()})
	home := []string{"HOME=" + m.work} // jobs read no profile of the user's
	daemon, killed, exited := exec.Command(args[0], args[1:]...), make(chan struct{}), make(chan struct{})
	daemon.Stderr, daemon.Env, daemon.SysProcAttr = logFile, slices.Concat(os.Environ(), env, home), &syscall.SysProcAttr{Setsid: true}
	if err := daemon.Start(); err != nil {
		return err
	}
	m.daemon, m.killed, m.exited = daemon, killed, exited
	go func() {
		defer close(exited)
		err := daemon.Wait()
		select {
		case <-killed:
		default:
			m.complain(fmt.Sprintf("the daemon of %s ended by itself: %v", m.name, err))
		}
	}()
	return nil
}

func (c *cluster) complain(crash string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.crashes = append(c.crashes, crash)
}

func (m *machine) end(signal syscall.Signal) {
	close(m.killed)
	_ = m.daemon.Process.Signal(signal)
	<-m.exited
}

// ask runs a command beside the daemon.
func (m *machine) ask(name string, args ...string) (string, error) {
	command := exec.Command(filepath.Join(*bin, name), args...)
	command.Dir, command.Env = m.work, append(os.Environ(), "KERF_DIR="+m.dir())
	return output(command)
}

func output(command *exec.Cmd) (string, error) {
	out, err := command.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s: %w: %s", command, err, strings.TrimSpace(string(exit.Stderr)))
	}
	return strings.TrimSpace(string(out)), err
}

// status is what "kerf status -F json" prints.
type status struct {
	Leader  string
	Servers []struct {
		State   string
		Applied uint64
	}
	Hosts struct{ Total, Down int }
	Jobs  struct{ Total int }
}

// awaitHealth waits until every server leads or follows, and every host is up.
func (c *cluster) awaitHealth(ctx context.Context) (s status, err error) {
	err = await(ctx, 2*time.Minute, func() error {
		text, err := c.login.ask("kerf", "status", "-F", "json")
		if err = errors.Join(err, json.Unmarshal([]byte(text), &s)); err != nil {
			return err
		}
		healthy := len(s.Servers) == *servers && s.Hosts.Total == computeHosts && s.Hosts.Down == 0
		for _, server := range s.Servers {
			healthy = healthy && server.Applied > 0 && server.Applied == s.Servers[0].Applied
		}
		if !healthy {
			return fmt.Errorf("the cluster has not recovered: %+v", s)
		}
		return nil
	})
	return s, err
}

// drain waits until every job has ended, and every server knows.
func (c *cluster) drain(ctx context.Context) error {
	for left := math.MaxInt; left > 0; {
		err := await(ctx, 2*time.Minute, func() error {
			s, err := c.awaitHealth(ctx)
			switch {
			case err != nil:
				return err
			case s.Jobs.Total >= left:
				return fmt.Errorf("%d jobs do not end", left)
			}
			left = s.Jobs.Total
			return nil
		})
		if err != nil {
			jobs, _ := c.login.ask("qstat", "-st")
			return fmt.Errorf("%w\n%s", err, jobs)
		}
	}
	return nil
}

// close leaves no process or mount. With keep, the servers' files are copied off their disks.
func (c *cluster) close(keep bool) {
	for _, m := range slices.Backward(c.machines()) {
		close(m.killed)
		if _, err := m.ask("kerf", "down"); err != nil {
			fmt.Println(err)
			_ = m.daemon.Process.Kill()
		}
		<-m.exited
		m.dismantle(keep)
	}
}
