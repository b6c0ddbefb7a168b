// Package qsub is the command that submits a job.
package qsub

import (
	"cmp"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/kerf-hpc/kerf/internal/api"
	"github.com/kerf-hpc/kerf/internal/client"
	"github.com/kerf-hpc/kerf/internal/cmdline"
	"github.com/kerf-hpc/kerf/internal/job"
	"github.com/kerf-hpc/kerf/internal/jobopts"
)

// App returns the command.
func App() *cli.App {
	return &cli.App{
		Name:      "qsub",
		Usage:     "submit a job",
		ArgsUsage: "[SCRIPT | - | -- COMMAND [ARGUMENT...]]",
		Description: `Submits a script, or standard input, or one command, and prints the job's id.
Options may also stand in #PBS lines above the script's first command. The command line wins
over those, option by option and resource by resource. A script that has only Slurm's #SBATCH
lines is refused, with the #PBS lines that mean the same.
A COMMAND runs with no shell, unless -S or -I is given.
When standard error is the same pipe or file as standard output, qsub prints only the id or a
refusal, and its warnings go to the job's own standard error.`,
		Flags: append(jobopts.Flags("h", "v", "J"),
			cmdline.Values("J", "submit an array with these `indices`: FIRST-LAST[:STEP][,...][%MOST_RUNNING]", "t"),
			cmdline.Switch("h", "hold the job until qrls releases it"),
			cmdline.Switch("I", "run a shell or the COMMAND interactively, on this terminal; of a SCRIPT only the directives count"),
			cmdline.Values("v", "give the job `variables`: NAME=VALUE or NAME, with commas between"),
			cmdline.Switch("V", "give the job all variables of this environment"),
			cmdline.Value("C", "the `prefix` of directives (default $PBS_DPREFIX, else #PBS); empty reads none"),
			cmdline.Switch("z", "do not print the job's id, or with -I the notices that name it"),
			cmdline.Switch("f", "stay in the foreground, as qsub always does"),
			// These are refused, each with its alternative.
			&cli.BoolFlag{Name: "X", Hidden: true},
			&cli.StringFlag{Name: "d", Hidden: true},
			&cli.StringFlag{Name: "w", Hidden: true},
			&cli.StringFlag{Name: "F", Hidden: true},
		),
		Action: run,
	}
}

func run(c *cli.Context) error {
	request, err := read(c)
	if err != nil {
		return err
	}
	conn, err := client.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	if request.interactive {
		return interact(conn, request)
	}
	id, err := submit(conn, request)
	if err != nil {
		return err
	}
	if !request.hideID {
		fmt.Println(id)
	}
	if request.blocks() {
		return block(conn, id)
	}
	return nil
}

func submit(conn *client.Conn, request *request) (string, error) {
	if request.Quiet {
		request.Warnings = request.warnings
	}
	submitted, err := client.Call(conn, api.Submit, request.Submission)
	// A refusal leaves no job to carry them, and no id to spoil.
	if !request.Quiet || err != nil {
		printWarnings(append(request.warnings, submitted.Warnings...))
	}
	return submitted.ID, err
}

// deletedStatus is the exit status of a blocking qsub whose job did not run to its end.
const deletedStatus = 3

func block(conn *client.Conn, id string) error {
	j, err := await(conn, api.WaitFor{Job: id})
	switch {
	case err != nil:
		return err
	case j.End == nil || j.End.Deleted || !j.End.Ran:
		return cli.Exit(fmt.Sprintf("Job %s has been deleted%s", id, because(j)), deletedStatus)
	}
	return cmdline.Exit(int(j.End.Status))
}

func await(conn *client.Conn, what api.WaitFor) (*job.Job, error) {
	for {
		j, err := client.Call(conn, api.Wait, what)
		if err != nil || j.State.Over() || what.Start && j.State == job.Running {
			return &j, err
		}
	}
}

func because(j *job.Job) string {
	if j.Comment == "" {
		return ""
	}
	return ": " + j.Comment
}

const defaultPrefix = "#PBS"

func directivePrefix(c *cli.Context) string {
	if c.IsSet("C") {
		return c.String("C")
	}
	return cmp.Or(os.Getenv("PBS_DPREFIX"), defaultPrefix)
}
