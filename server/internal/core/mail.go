package core

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/mail"
	"os/exec"
	"strings"
	"time"

	"github.com/kerf-hpc/kerf/internal/job"
	selectspec "github.com/kerf-hpc/kerf/select"
)

const (
	mostLetters = 4096
	mailerLimit = 30 * time.Second
)

type letter struct {
	job  *job.Job
	text string
}

// post never waits: a slow mailer must not hold up jobs.
func (l *leader) post(j *job.Job, text string) {
	select {
	case l.mail <- letter{j, text}:
	default:
		l.log.Debug("too much mail is waiting, so this is dropped", "job", j.ID)
	}
}

func (l *leader) sendMail() {
	missing := "" // the mailer that was last found not to exist
	for {
		select {
		case <-l.ctx.Done():
			return
		case letter := <-l.mail:
			mailer := l.config.Load().Server.Mailer
			switch err := l.deliver(mailer, letter); {
			case errors.Is(err, fs.ErrNotExist) && mailer != missing:
				missing = mailer
				l.log.Warn("no mail about jobs is sent; install sendmail, or set the server's mailer", "mailer", mailer)
			case err != nil && !errors.Is(err, fs.ErrNotExist):
				l.log.Warn("cannot send mail", "job", letter.job.ID, "err", err)
			}
		}
	}
}

func (l *leader) deliver(mailer string, letter letter) error {
	j, from := letter.job, l.config.Load().Server.MailFrom
	to := j.Spec.MailUsers
	if len(to) == 0 {
		to = []string{ownerAddress(j.Spec)}
	}
	ctx, cancel := context.WithTimeout(l.ctx, mailerLimit)
	defer cancel()
	command := exec.CommandContext(ctx, mailer, append([]string{"-f", from}, to...)...)
	command.Stdin, command.WaitDelay = strings.NewReader(compose(j, to, letter.text)), time.Second
	return command.Run()
}

// ownerAddress takes a name such as ann@ad.example.com for an address, and quotes one such as AD\ann.
func ownerAddress(spec *job.Spec) string {
	address := mail.Address{Address: spec.User}
	if !strings.Contains(spec.User, "@") {
		address.Address += "@" + spec.Host
	}
	return strings.Trim(address.String(), "<>")
}

// compose lays a message out as PBS does, since people filter on it. The headers hold no free text of a user's.
func compose(j *job.Job, to []string, text string) string {
	var message strings.Builder
	id := j.ID.On(j.Spec.Server)
	fmt.Fprintf(&message, "To: %s\nSubject: PBS JOB %s\nAuto-Submitted: auto-generated\nContent-Type: text/plain; charset=utf-8\n\n", strings.Join(to, ", "), id)
	fmt.Fprintf(&message, "PBS Job Id: %s\nJob Name:   %s\n%s\n", id, j.Name, text)
	if j.End != nil && j.End.Ran {
		fmt.Fprintf(&message, "Exit_status=%d\n", j.End.Status)
	}
	if j.End != nil && j.Run != nil {
		used := j.Run.Used
		fmt.Fprintf(&message, "resources_used.cput=%s\nresources_used.mem=%s\nresources_used.walltime=%s\n",
			selectspec.Duration(used.CPUMillis/1000), selectspec.Kilobytes(used.Mem), selectspec.Duration(used.Walltime))
	}
	return message.String()
}
