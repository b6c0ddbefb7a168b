package hooktest

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/attr"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/jobopts"
	"github.com/kerf-hpc/kerf/internal/wire"
)

// submission returns what a hook would be shown for qsub's arguments.
func (s *site) submission(dir string, args []string) (*api.Submission, error) {
	submission, err := describe(dir, args)
	if err != nil {
		return nil, err
	}
	submission.Settings, err = s.spellOut(submission.Settings)
	return submission, err
}

// describe returns what qsub would send for its arguments. It runs the real qsub against a
// socket in dir, so that #PBS lines and precedence are exactly as they would be.
func describe(dir string, args []string) (*api.Submission, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", client.Socket(dir))
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	sent := make(chan *api.Submission, 1)
	go overhear(listener, sent)

	qsub := exec.Command(filepath.Join(filepath.Dir(self), "qsub"), args...)
	qsub.Env, qsub.Stdin, qsub.Stderr = append(os.Environ(), "KERF_DIR="+dir), strings.NewReader("true\n"), os.Stderr
	err = qsub.Run()
	select {
	case submission := <-sent:
		return submission, nil
	default:
		return nil, fmt.Errorf("qsub does not take the description of the job: %w", cmp.Or(err, io.EOF))
	}
}

// overhear takes one submission, and refuses it without a word.
func overhear(listener net.Listener, sent chan<- *api.Submission) {
	conn, err := listener.Accept()
	if err != nil {
		return
	}
	defer conn.Close()
	var request api.Request
	var submission api.Submission
	frame, err := wire.ReadFrame(conn)
	if err == nil && wire.Decode(frame, &request) == nil && wire.Decode(request.Body, &submission) == nil {
		sent <- &submission
	}
	_ = wire.WriteFrame(conn, api.Answer(nil, api.Errorf(api.InvalidRequest, "")))
}

// alterations returns what the options of a qalter set.
func alterations(args []string) (all []attr.Setting, err error) {
	line, err := cmdline.Split(jobopts.Flags(), args)
	if err != nil {
		return nil, err
	}
	if len(line.Operands) > 0 {
		return nil, fmt.Errorf("%+q is no option of qalter", line.Operands[0])
	}
	for _, option := range line.Options {
		settings, err := jobopts.Settings(option)
		if err != nil {
			return nil, err
		}
		all = jobopts.Merge(all, settings...)
	}
	return all, nil
}
