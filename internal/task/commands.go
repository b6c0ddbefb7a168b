// Package task is the user's end of terminals and tasks inside a job.
package task

import (
	"errors"

	"github.com/urfave/cli/v2"
)

// Interact joins this process's input and output to a running interactive job, and returns its exit status.
func Interact(jobID string) (status int, err error) { return 1, errors.ErrUnsupported }

// Pbsdsh returns the command pbsdsh.
func Pbsdsh() *cli.App { return &cli.App{Name: "pbsdsh"} }

// Tmrsh returns the command pbs_tmrsh.
func Tmrsh() *cli.App { return &cli.App{Name: "pbs_tmrsh"} }

// PbsAttach returns the command pbs_attach.
func PbsAttach() *cli.App { return &cli.App{Name: "pbs_attach"} }
